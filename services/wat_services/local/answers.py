"""Runs questions and searches off the event loop, a bounded number at a time."""

import asyncio
import contextvars
import threading
from collections.abc import AsyncGenerator, Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import contextmanager
from datetime import tzinfo
from functools import partial
from typing import TypeVar

from wat_pipeline.errors import LimitError, StorageError
from wat_pipeline.results import Hit
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import Window
from wat_pipeline.watcher import Watcher
from wat_pipeline.watching.keeper import Keeper
from wat_services.gateway.engine import Cited, Concluded
from wat_services.local.scheduler import Scheduler

Result = TypeVar("Result")


class _AbandonedError(Exception):
    """Nobody is waiting for the answer any more."""


class Answers:
    def __init__(self, watcher: Watcher, scheduler: Scheduler) -> None:
        self._watcher = watcher
        self._scheduler = scheduler
        self._under_way = 0
        self._threads = ThreadPoolExecutor(watcher.settings.max_questions, "question")
        self._loading: Future[None] | None = None

    def start_loading(self) -> None:
        """Load the models in the background, while watching goes on."""

        def load() -> None:
            self._watcher.thinker.finder.embed("ready")
            self._watcher.thinker.load()

        self._loading = self._threads.submit(load)

    async def ask(
        self, stream: str, question: Question, window: Window, zone: tzinfo
    ) -> AsyncGenerator[Cited | str | Concluded]:
        loop, thinker, abandoned = asyncio.get_running_loop(), self._watcher.thinker, threading.Event()
        steps: asyncio.Queue[Cited | str | None] = asyncio.Queue()
        is_local = self._watcher.settings.api_url is None  # Waiting for another server holds up nothing here.

        def send(step: Cited | str) -> None:
            if abandoned.is_set():
                raise _AbandonedError
            loop.call_soon_threadsafe(steps.put_nowait, step)
            if is_local and isinstance(step, str):
                self._scheduler.let_watching_catch_up()

        def think() -> Concluded:
            evidence = self._watcher.keepers.read(stream, partial(thinker.gather, question, window), or_new=True)
            send(Cited(evidence.cited, evidence.as_of))
            return Concluded(*thinker.answer(question, evidence.frames, send, zone))

        with self._place():
            work = asyncio.create_task(
                self._run(think, self._scheduler.questions.submit if is_local else self._threads.submit)
            )
            work.add_done_callback(lambda _: steps.put_nowait(None))
            try:
                while (step := await steps.get()) is not None:
                    yield step
                yield work.result()
            finally:
                abandoned.set()
                work.cancel()

    async def search(
        self, phrase: str, streams: Sequence[str], limit: int, window: Window
    ) -> tuple[list[Hit], list[str]]:
        unsearched: list[str] = []

        def read(stream: str, find: Callable[[Keeper], list[Hit]]) -> list[Hit]:
            self._scheduler.let_watching_catch_up()
            try:
                return self._watcher.keepers.read(stream, find, or_new=True)
            except StorageError:
                unsearched.append(stream)
                return []

        readers = [partial(read, stream) for stream in dict.fromkeys(streams)]
        with self._place():
            hits = await self._run(
                partial(self._watcher.thinker.search, phrase, limit, window, readers), self._scheduler.questions.submit
            )
        return hits, unsearched

    async def _run(self, job: Callable[[], Result], submit: Callable[[Callable[[], Result]], Future[Result]]) -> Result:
        # A model that failed to load is tried again by the job, which then reports why.
        if self._loading and not self._loading.done():
            await asyncio.to_thread(self._loading.exception)
        return await asyncio.wrap_future(submit(partial(contextvars.copy_context().run, job)))

    @contextmanager
    def _place(self) -> Iterator[None]:
        if self._under_way >= (most := self._watcher.settings.max_questions):
            raise LimitError(f"{most} questions are already waiting, which is max_questions. Try again soon.")
        self._under_way += 1
        try:
            yield
        finally:
            self._under_way -= 1
