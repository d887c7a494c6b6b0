"""Runs questions and searches off the event loop."""

import asyncio
import contextvars
from collections.abc import AsyncGenerator, Callable, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from datetime import tzinfo
from functools import partial
from typing import TypeVar

from wat_pipeline.errors import StorageError
from wat_pipeline.results import Hit
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import Window
from wat_pipeline.watcher import Watcher
from wat_pipeline.watching.keeper import Keeper
from wat_services.answering import relay
from wat_services.gateway.engine import Cited, Concluded, Step
from wat_services.local.scheduler import Scheduler

Result = TypeVar("Result")


class Answers:
    def __init__(self, watcher: Watcher, scheduler: Scheduler) -> None:
        self._watcher = watcher
        self._scheduler = scheduler
        self._threads = ThreadPoolExecutor(watcher.settings.max_questions, "question")
        self._loading: Future[None] | None = None

    def start_loading(self) -> None:
        """Load the models in the background, while watching goes on."""

        def load() -> None:
            self._watcher.thinker.finder.embed("ready")
            self._watcher.thinker.load()

        self._loading = self._threads.submit(load)

    def ask(self, stream: str, question: Question, window: Window, zone: tzinfo) -> AsyncGenerator[Step]:
        thinker = self._watcher.thinker
        is_local = self._watcher.settings.api_url is None  # Waiting for another server holds up nothing here.

        def think(send: Callable[[Step], None]) -> Step:
            def on_text(piece: str) -> None:
                send(piece)
                if is_local:
                    self._scheduler.let_watching_catch_up()

            evidence = self._watcher.keepers.read(stream, partial(thinker.gather, question, window), or_new=True)
            send(Cited(evidence.cited, evidence.as_of))
            return Concluded(*thinker.answer(question, evidence.frames, on_text, zone))

        submit = self._scheduler.questions.submit if is_local else self._threads.submit
        return relay(think, partial(self._run, submit=submit))

    async def search(
        self, phrase: str, streams: Sequence[str], limit: int, window: Window, *, with_jpegs: bool
    ) -> tuple[list[Hit], list[str]]:
        unsearched: list[str] = []

        def read(stream: str, find: Callable[[Keeper], list[Hit]]) -> list[Hit]:
            self._scheduler.let_watching_catch_up()
            try:
                return self._watcher.keepers.read(stream, find, or_new=True)
            except StorageError:
                unsearched.append(stream)
                return []

        readers = [partial(read, stream) for stream in streams]
        search = partial(self._watcher.thinker.search, phrase, limit, window, readers, with_jpegs=with_jpegs)
        return await self._run(search, self._scheduler.questions.submit), unsearched

    async def _run(self, job: Callable[[], Result], submit: Callable[[Callable[[], Result]], Future[Result]]) -> Result:
        # A model that failed to load is tried again by the job, which then reports why.
        if self._loading and not self._loading.done():
            await asyncio.to_thread(self._loading.exception)
        return await asyncio.wrap_future(submit(partial(contextvars.copy_context().run, job)))
