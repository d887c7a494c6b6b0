"""Shares the models between questions and watching. One thread runs both, since two would only fight."""

import threading
import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, TypeVar

Result = TypeVar("Result")

_PATIENCE_S = 2.0  # How long watching gives way to questions,
_TURN_S = 1.0  # and how long it may then run to catch up.
_IDLE_S = 0.25


class Jobs:
    """A queue of calls for one thread to make."""

    def __init__(self, wake: Callable[[], None]) -> None:
        self._wake = wake
        self._waiting: deque[tuple[Callable[[], Any], Future[Any]]] = deque()

    def __bool__(self) -> bool:
        return bool(self._waiting)

    def submit(self, job: Callable[[], Result]) -> Future[Result]:
        future: Future[Result] = Future()
        self._waiting.append((job, future))
        self._wake()
        return future

    def run_next(self) -> None:
        job, future = self._waiting.popleft()
        if future.set_running_or_notify_cancel():
            try:
                future.set_result(job())
            except Exception as error:
                future.set_exception(error)


class Scheduler:
    """Questions go first, but watching gets up to a third of the time if it needs it."""

    def __init__(self, clock: Callable[[], float] = time.monotonic) -> None:
        self._clock = clock
        self._woken = threading.Event()
        self._stopping = False
        self._watch: Callable[[], bool] = bool
        self._watched_at = clock()
        self.questions = Jobs(self.wake)

    def run(self, watch: Callable[[], bool]) -> None:
        """Until stopped. `watch` does a little work, and says whether there was any."""
        self._watch = watch
        while not self._stopping:
            self._woken.clear()
            if self.questions:
                self.let_watching_catch_up()
                self.questions.run_next()
                continue
            if not watch():
                self._woken.wait(_IDLE_S)
            self._watched_at = self._clock()

    def let_watching_catch_up(self) -> None:
        """A long job calls this between its steps."""
        started = self._clock()
        if started - self._watched_at >= _PATIENCE_S:
            while self._watch() and self._clock() - started < _TURN_S:
                pass
            self._watched_at = self._clock()

    def wake(self) -> None:
        self._woken.set()

    def stop(self) -> None:
        self._stopping = True
        self.wake()
