"""Finds the frames in a stream's memory that match a phrase or bear on a question. It runs no large model."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wat_pipeline.errors import NotFoundError
from wat_pipeline.memory.entries import Entries, Rows
from wat_pipeline.models.trained import load_trained
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame, cited
from wat_pipeline.settings import Settings
from wat_pipeline.thinking import evidence
from wat_pipeline.thinking.fusion import Fusion
from wat_pipeline.thinking.question import Question, as_plain_text
from wat_pipeline.times import Window, format_time
from wat_pipeline.tracing import tracer
from wat_pipeline.watching.keeper import Keeper


@dataclass(frozen=True)
class Evidence:
    frames: list[Frame]
    """In the order that the model reads them."""
    as_of: float

    @property
    def cited(self) -> list[Frame]:
        return cited(self.frames)


@dataclass(frozen=True)
class Query:
    """A question, made ready before any stream is touched."""

    question: Question
    vector: Tensor | None
    """None if the evidence does not depend on the words."""
    usual_frames: int
    """How many the model reads best."""


class Finder:
    def __init__(self, settings: Settings, embed: Callable[[str], Tensor], device: torch.device) -> None:
        self._settings = settings
        self._is_published = profile_for(settings).evidence == "published"
        self._embed = embed
        self._device = device
        self._trained = load_trained(settings)
        self.fusion = cache(self._load_fusion)
        """The module for descriptors of a given width, which only the first of them reveals."""

    def _load_fusion(self, width: int) -> Fusion:
        fusion = Fusion(width)
        if self._trained:
            self._trained.update_fusion(fusion)
        return fusion.to(self._device)

    def embed(self, text: str) -> Tensor:
        return self._embed(as_plain_text(text)).to(self._device)

    def query(self, question: Question, usual_frames: int) -> Query:
        needs_words = self._is_published or question.tense != "now"
        return Query(question, self.embed(question.text) if needs_words else None, usual_frames)

    @torch.inference_mode()
    def score(self, vector: Tensor, entries: Entries) -> Tensor:
        """Each entry's cosine similarity to the vector, once that is fused with short-term memory."""
        descriptors = entries.descriptors.to(vector)
        fused = self.fusion(len(vector))(vector, descriptors[-evidence.SHORT_TERM :])
        return descriptors @ normalize(fused, dim=0)

    def rank(self, vector: Tensor, entries: Entries, limit: int, to_beat: float = -1) -> tuple[Rows, list[float]]:
        """The best entries, best first, with their scores."""
        if not entries:
            return entries.rows, []
        scores = self.score(vector, entries).cpu()
        best = scores.argsort(descending=True, stable=True)[:limit]
        best = best[scores[best] >= to_beat]
        return entries.rows[best.tolist()], scores[best].tolist()

    def gather(self, query: Query, window: Window, keeper: Keeper) -> Evidence:
        with tracer.start_as_current_span("retrieve"):
            if not (entries := keeper.memory.window(*window)):
                rows = keeper.memory.entries.rows
                held = (
                    f"{format_time(rows['time'][0])} to {format_time(rows['until'].max())}" if len(rows) else "nothing"
                )
                raise NotFoundError(f"Memory has no frame in that window. It covers {held}.")
            frames = keeper.frames(entries.rows[self.select(query, entries)])
            return Evidence(frames, as_of=float(entries.rows["until"].max()))

    def select(self, query: Query, entries: Entries) -> list[int]:
        """The rows to read, in reading order."""
        count = self._settings.evidence_frames
        if query.vector is None:
            return evidence.present(entries, count or query.usual_frames)
        scores = self.score(query.vector, entries)
        if self._is_published:
            return evidence.published(entries, scores, count or evidence.PUBLISHED_RETRIEVED)
        return evidence.focused(entries, scores, query.question.tense, count or query.usual_frames)
