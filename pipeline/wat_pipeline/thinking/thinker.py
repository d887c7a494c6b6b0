"""From a question and a stream's entries to an answer."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from dataclasses import dataclass
from datetime import UTC, tzinfo
from functools import cache, cached_property, partial
from itertools import chain, islice

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wat_pipeline.errors import NotFoundError
from wat_pipeline.memory.entries import Entries
from wat_pipeline.models.hardware import LARGE_VLM
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame, Hit
from wat_pipeline.settings import Settings
from wat_pipeline.thinking import evidence
from wat_pipeline.thinking.fusion import Fusion
from wat_pipeline.thinking.prompt import build_prompt
from wat_pipeline.thinking.question import Question, as_plain_text
from wat_pipeline.thinking.readers import LocalReader, Reader
from wat_pipeline.times import Window, format_time
from wat_pipeline.tracing import tracer
from wat_pipeline.watching.describers import Describer
from wat_pipeline.watching.keeper import Keeper

ReadStream = Callable[[Callable[[Keeper], list[Hit]]], list[Hit]]
"""Runs a function on one stream's keeper."""


@dataclass(frozen=True)
class Evidence:
    frames: list[Frame]
    """In the order that the model reads them."""
    as_of: float

    @property
    def cited(self) -> list[Frame]:
        return sorted(dict.fromkeys(self.frames), key=lambda frame: frame.time)


class Thinker:
    def __init__(self, settings: Settings, models: Models, describer: Describer) -> None:
        self._settings = settings
        self._profile = profile_for(settings)
        self._models = models
        self._describer = describer
        self._fusion = cache(lambda width: Fusion(width).to(models.hardware.memory_device))

    def load(self) -> None:
        """Have the models ready now, not at the first question."""
        self.embed("ready")
        if self._settings.api_url is None:
            self._models.vlm.token_id("ready")

    def embed(self, text: str) -> Tensor:
        return self._describer.embed(as_plain_text(text)).to(self._models.hardware.memory_device)

    @torch.inference_mode()
    def score(self, query: Tensor, entries: Entries) -> Tensor:
        """Each entry's cosine similarity to the query, once fused with short-term memory."""
        descriptors = entries.descriptors.to(query)
        fused = self._fusion(len(query))(query, descriptors[-evidence.SHORT_TERM :])
        return descriptors @ normalize(fused, dim=0)

    def search(self, phrase: str, limit: int, window: Window, streams: Iterable[ReadStream]) -> list[Hit]:
        query, best = self.embed(phrase), list[Hit]()
        for read in streams:
            hits = read(partial(self._find, query, limit, window, best[-1].score if len(best) == limit else -1))
            best = heapq.nlargest(limit, best + hits, key=lambda hit: hit.score)
        return best

    def _find(self, query: Tensor, limit: int, window: Window, to_beat: float, keeper: Keeper) -> list[Hit]:
        """The stream's best frames. Those that score below `to_beat` are not even read."""
        if not (entries := keeper.memory.window(*window)):
            return []
        scores = self.score(query, entries).cpu()
        best = scores.argsort(descending=True, stable=True)[:limit]
        best = best[scores[best] >= to_beat]
        frames = keeper.frames(entries.rows[best.tolist()])
        return [Hit(**vars(frame), score=score) for frame, score in zip(frames, scores[best].tolist(), strict=True)]

    def gather(self, question: Question, window: Window, keeper: Keeper) -> Evidence:
        with tracer.start_as_current_span("retrieve"):
            if not (entries := keeper.memory.window(*window)):
                rows = keeper.memory.entries.rows
                held = (
                    f"{format_time(rows['time'][0])} to {format_time(rows['until'].max())}" if len(rows) else "nothing"
                )
                raise NotFoundError(f"Memory has no frame in that window. It covers {held}.")
            frames = keeper.frames(entries.rows[self.select(question, entries)])
            return Evidence(frames, as_of=float(entries.rows["until"].max()))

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
        self, question: Question, frames: Sequence[Frame], on_text: Callable[[str], None], zone: tzinfo = UTC
    ) -> tuple[str, int | None]:
        """The answer's text, and its option if there are options."""
        prompt = build_prompt(frames, question, zone, labelled=self._profile.evidence != "published")
        if question.options:
            choice = self._reader.choose(prompt, question.options)
            on_text(question.options[choice])
            return question.options[choice], choice
        text = ""
        with closing(self._reader.reply(prompt, self._settings.answer_tokens)) as pieces:
            with tracer.start_as_current_span("prefill"):
                first = list(islice(pieces, 1))
            with tracer.start_as_current_span("decode"):
                for piece in chain(first, pieces):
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
