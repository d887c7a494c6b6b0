"""Runs an answer on a thread, and passes its steps to the event loop for as long as someone listens."""

import asyncio
import threading
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

Step = TypeVar("Step")


class _AbandonedError(Exception):
    """Nobody is waiting for the answer any more."""


async def relay(
    think: Callable[[Callable[[Step], None]], Step], run: Callable[..., Awaitable[Any]]
) -> AsyncGenerator[Step]:
    """All that `think` sends, then what it returns. `run` takes a job to the thread."""
    loop, abandoned = asyncio.get_running_loop(), threading.Event()
    steps: asyncio.Queue[Step | None] = asyncio.Queue()

    def send(step: Step) -> None:
        if abandoned.is_set():
            raise _AbandonedError
        loop.call_soon_threadsafe(steps.put_nowait, step)

    work = asyncio.ensure_future(run(lambda: think(send)))
    work.add_done_callback(lambda _: steps.put_nowait(None))
    try:
        while (step := await steps.get()) is not None:
            yield step
        yield work.result()
    finally:
        abandoned.set()
        work.cancel()
