"""WAT's thinking, with gradients: it recalls frames as serving does, and is scored on them and on its answer."""

import random
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import UTC
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn

from wat_pipeline.memory.entries import Entries
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings
from wat_pipeline.thinking.evidence import SHORT_TERM
from wat_pipeline.thinking.finder import Finder
from wat_pipeline.thinking.prompt import build_prompt
from wat_pipeline.thinking.question import LETTERS, Question, as_plain_text
from wat_pipeline.thinking.thinker import Thinker
from wat_pipeline.watching.describers import describer_for
from wat_training.learning import racl, team, tuning
from wat_training.learning.lessons import Lesson
from wat_training.recipes import Recipe

TOP = 4
_CACHED_QUESTIONS = 2**16


@dataclass(frozen=True)
class Recall:
    """What a question brought to mind. The lists hold row numbers of `entries`."""

    lesson: Lesson
    entries: Entries
    read: list[int]
    retrieved: list[int]
    found: bool | None
    """Whether a frame of the evidence ranks in the top few. None if none is labelled, or nothing is searched."""


class Student(nn.Module):
    def __init__(self, recipe: Recipe, settings: Settings, models: Models) -> None:
        super().__init__()
        self._recipe, self._models, self._profile = recipe, models, profile_for(settings)
        describer = describer_for(self._profile, models)
        self._descriptors_move = recipe.trains_vlm and self._profile.descriptor == "vlm"
        embed = describer.embed if self._descriptors_move else lru_cache(_CACHED_QUESTIONS)(describer.embed)
        self._finder = Finder(settings, embed, models.hardware.device)
        self._usual_frames = Thinker(settings, models, describer).usual_frames

        width = len(self._finder.embed("width"))
        self.vlm = models.vlm.model if recipe.trains_vlm else None
        torch.manual_seed(recipe.seed)  # Every worker starts from the same weights.
        self.fusion = self._finder.fusion(width)
        if recipe.trains_vlm:
            tuning.unfreeze(models.vlm, recipe)
        if recipe.trains == "full" and team.size() > 1:
            tuning.shard(self, models.vlm, models.hardware.dtype, ["recall", "alignment_loss", "answer_loss"])

    @torch.no_grad()
    def recall(self, lesson: Lesson) -> Recall:
        entries = lesson.entries()
        if self._descriptors_move:
            entries = Entries(entries.rows, self._descriptors(lesson, entries, range(len(entries))))
        query = self._finder.query(Question(lesson.example.question), self._usual_frames)
        read = self._finder.select(query, entries)
        retrieved = read[min(SHORT_TERM, len(entries)) :] if self._profile.evidence == "published" else read
        found = None
        if query.vector is not None and lesson.example.evidence:
            found = bool(lesson.shows_evidence(self._finder.rank(query.vector, entries, TOP)[0]).any())
        return Recall(lesson, entries, read, retrieved, found)

    def alignment_loss(self, recalls: Sequence[Recall], step: int) -> Tensor:
        form = racl.grounded if self._recipe.racl == "grounded" else racl.published
        return form([self._contrast(recall, step) for recall in recalls], self._recipe.temperature)

    def answer_loss(self, recall: Recall) -> Tensor:
        vlm, example = self._models.vlm, recall.lesson.example
        frames = recall.lesson.frames(recall.entries.rows[recall.read])
        question = Question(example.question, example.options)
        prompt = build_prompt(frames, question, UTC, labelled=self._profile.evidence != "published")
        with self._autocast():
            features = iter(vlm.encode([frame.jpeg for frame in frames]))
            parts = [part if isinstance(part, str) else next(features) for part in prompt]
            if example.options:
                return vlm.reply_loss(parts, f" {LETTERS[example.options.index(example.answer)]}", vlm.answer_cue)
            return vlm.reply_loss(parts, vlm.reply_lead + as_plain_text(example.answer))

    def _contrast(self, recall: Recall, step: int) -> racl.Contrast:
        lesson, entries, example = recall.lesson, recall.entries, recall.lesson.example
        anchor, positives = self._finder.embed(example.question), recall.retrieved
        pool = set(np.flatnonzero(entries.rows["long_term"]).tolist())
        if self._recipe.racl == "grounded":
            anchor = self.fusion(anchor, self._descriptors(lesson, entries, range(len(entries))[-SHORT_TERM:]))
            positives = np.flatnonzero(lesson.shows_evidence(entries.rows)).tolist() or positives
            pool -= set(positives)
        # Seeded by the sample, so that the draw is the same on any worker, and after a restart.
        chance = random.Random(f"{self._recipe.seed} {step} {example.question}")
        others = chance.sample(sorted(pool), min(len(pool), self._recipe.negatives))
        descriptors = self._descriptors(lesson, entries, [*positives, *others])
        video = zlib.crc32(ascii(example.video).encode())
        return racl.Contrast(anchor, descriptors[: len(positives)], descriptors[len(positives) :], video)

    def _descriptors(self, lesson: Lesson, entries: Entries, rows: Sequence[int]) -> Tensor:
        """As they now are. Those in memory are the base model's, and go stale if they pass through the projector."""
        if not self._descriptors_move:
            return entries.descriptors[list(rows)].to(self._models.hardware.device, torch.float32)
        with self._autocast():
            frames = lesson.frames(entries.rows[list(rows)])
            return torch.stack([self._models.vlm.encode([frame.jpeg])[0].descriptor for frame in frames])

    def _autocast(self) -> torch.autocast:
        hardware = self._models.hardware
        return torch.autocast(hardware.device.type, torch.bfloat16, enabled=hardware.dtype == torch.bfloat16)
