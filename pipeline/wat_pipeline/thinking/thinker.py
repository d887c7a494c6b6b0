"""From a question and a stream's entries to an answer."""

from collections.abc import Callable, Sequence
from functools import cache, cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wat_pipeline.memory.entries import Entries
from wat_pipeline.models.hardware import LARGE_VLM
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame
from wat_pipeline.settings import Settings
from wat_pipeline.thinking import evidence
from wat_pipeline.thinking.fusion import Fusion
from wat_pipeline.thinking.prompt import build_prompt
from wat_pipeline.thinking.question import Question, as_plain_text
from wat_pipeline.thinking.readers import LocalReader, Reader
from wat_pipeline.watching.describers import Describer


class Thinker:
    def __init__(self, settings: Settings, models: Models, describer: Describer) -> None:
        self._settings = settings
        self._profile = profile_for(settings)
        self._models = models
        self._describer = describer
        self._fusion = cache(lambda width: Fusion(width).to(models.hardware.memory_device))

    def embed(self, text: str) -> Tensor:
        return self._describer.embed(as_plain_text(text)).to(self._models.hardware.memory_device)

    @torch.inference_mode()
    def score(self, query: Tensor, entries: Entries) -> Tensor:
        """Each entry's cosine similarity to the query, once fused with short-term memory."""
        descriptors = entries.descriptors.to(query)
        fused = self._fusion(len(query))(query, descriptors[-self._profile.short_term :])
        return descriptors @ normalize(fused, dim=0)

    def select(self, question: Question, entries: Entries) -> list[int]:
        """The rows to read, in reading order."""
        count = self._settings.evidence_frames
        if self._profile.evidence == "published":
            scores = self.score(self.embed(question.text), entries)
            return evidence.published(entries, scores, count or evidence.PUBLISHED_RETRIEVED)
        if question.tense == "now":
            return evidence.present(entries, count or self.usual_frames)
        scores = self.score(self.embed(question.text), entries)
        return evidence.focused(entries, scores, question.tense, count or self.usual_frames)

    def answer(
        self, question: Question, frames: Sequence[Frame], on_text: Callable[[str], None]
    ) -> tuple[str, int | None]:
        """The answer's text, and its option if there are options."""
        prompt = build_prompt(frames, question, labelled=self._profile.evidence != "published")
        if question.options:
            choice = self._reader.choose(prompt, question.options)
            on_text(question.options[choice])
            return question.options[choice], choice
        text = ""
        for piece in self._reader.reply(prompt, self._settings.answer_tokens):
            if piece := piece if text else piece.lstrip():
                text += piece
                on_text(piece)
        return text.rstrip(), None

    @property
    def usual_frames(self) -> int:
        """More frames confuse a small model and help a large one."""
        return 8 if self._settings.api_url or self._models.vlm_name == LARGE_VLM else 4

    @cached_property
    def _reader(self) -> Reader:
        if self._settings.api_url is None:
            return LocalReader(self._models)
        from wat_pipeline.thinking.remote import RemoteReader  # Its client takes a second to import.

        return RemoteReader(self._settings)
