"""From a question and a stream's entries to an answer."""

import heapq
from collections.abc import Callable, Iterable, Sequence
from contextlib import closing
from datetime import UTC, tzinfo
from functools import cached_property, partial
from itertools import chain, islice

from torch import Tensor

from wat_pipeline.models.hardware import LARGE_VLM
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame, Hit
from wat_pipeline.settings import Settings
from wat_pipeline.thinking.finder import Evidence, Finder
from wat_pipeline.thinking.prompt import build_prompt
from wat_pipeline.thinking.question import Question
from wat_pipeline.thinking.readers import LocalReader, Reader
from wat_pipeline.times import Window
from wat_pipeline.tracing import tracer
from wat_pipeline.watching.describers import Describer
from wat_pipeline.watching.keeper import Keeper

ReadStream = Callable[[Callable[[Keeper], list[Hit]]], list[Hit]]
"""Runs a function on one stream's keeper."""


class Thinker:
    def __init__(self, settings: Settings, models: Models, describer: Describer) -> None:
        self._settings = settings
        self._profile = profile_for(settings)
        self._models = models
        self.finder = Finder(settings, describer.embed, models.hardware.memory_device)

    def load(self) -> None:
        """Have the model that answers ready now, not at the first question."""
        if self._settings.api_url is None:
            self._models.vlm.token_id("ready")

    def search(
        self, phrase: str, limit: int, window: Window, streams: Iterable[ReadStream], *, with_jpegs: bool = True
    ) -> list[Hit]:
        vector, best = self.finder.embed(phrase), list[Hit]()
        for read in streams:
            to_beat = best[-1].score if len(best) == limit else -1
            hits = read(partial(self._find, vector, limit, window, to_beat, with_jpegs))
            best = heapq.nlargest(limit, best + hits, key=lambda hit: hit.score)
        return best

    def _find(
        self, vector: Tensor, limit: int, window: Window, to_beat: float, with_jpegs: bool, keeper: Keeper
    ) -> list[Hit]:
        """The stream's best frames. Those that score below `to_beat` are not even read."""
        rows, scores = self.finder.rank(vector, keeper.memory.window(*window), limit, to_beat)
        frames = keeper.frames(rows, with_jpegs=with_jpegs)
        return [Hit(**vars(frame), score=score) for frame, score in zip(frames, scores, strict=True)]

    def gather(self, question: Question, window: Window, keeper: Keeper) -> Evidence:
        return self.finder.gather(self.finder.query(question, self.usual_frames), window, keeper)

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
