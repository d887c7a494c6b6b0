"""One stream's way from its inbox to disk. Its faults stay its own."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TypeVar

import structlog

from wat_pipeline.errors import NotFoundError, WatError
from wat_pipeline.watching.describers import Description
from wat_pipeline.watching.keeper import Keeper
from wat_pipeline.watching.lookout import Lookout, Sighting
from wat_pipeline.watching.streams import Streams
from wat_services.local.inbox import Delivery, Inbox
from wat_services.statuses import UnavailableError

Result = TypeVar("Result")

_SAVE_AFTER_S = 2.0
_REST_S = 2.0  # After a fault, so that a full disk is not tried in a tight loop.

_log = structlog.get_logger()


@dataclass(frozen=True)
class Batch:
    sightings: list[Sighting]
    lookout: Lookout

    @property
    def new_frames(self) -> int:
        return sum(bool(sighting.jpeg) for sighting in self.sightings)


class Lane:
    """One thread uses it at a time: the watching thread, or a saver while `saving`."""

    def __init__(self, stream: str, keepers: Streams) -> None:
        self.inbox = Inbox(stream)
        self.problem = ""
        self.saving = False
        self._keepers = keepers
        self._keeper: Keeper | None = None
        self._camera_lookout: Lookout | None = None
        self._watched: list[Delivery] = []
        self._save_at = self._rest_until = math.inf
        self._camera_first = True

    @property
    def is_ready(self) -> bool:
        resting = self.problem and time.monotonic() < self._rest_until
        return not self.saving and (bool(self.inbox.deliveries) or (self.inbox.has_live_frames and not resting))

    @property
    def is_due_for_saving(self) -> bool:
        return not self.saving and time.monotonic() >= self._save_at

    def look(self, most_new: int) -> Batch:
        """Gate the next frames. The camera and the deliveries take turns."""
        inbox = self.inbox
        with self._writing() as keeper:
            self._camera_first = not self._camera_first
            if inbox.has_live_frames and (self._camera_first or not inbox.deliveries):
                lookout = self._camera_lookout = self._camera_lookout or keeper.new_lookout()
                samples = inbox.take_live()
            else:
                lookout = keeper.lookout
                samples = inbox.take(inbox.deliveries[0]) if inbox.deliveries else iter(())
            self._save_at = min(self._save_at, time.monotonic() + _SAVE_AFTER_S)
            batch = Batch(keeper.look(samples, lookout, most_new), lookout)
        inbox.charge([bool(sighting.jpeg) for sighting in batch.sightings])
        return batch

    def remember(self, batch: Batch, descriptions: list[Description]) -> None:
        with self._writing() as keeper:
            keeper.remember(batch.sightings, iter(descriptions), batch.lookout)
            skipped, counters = self.inbox.take_skipped(), keeper.state.counters
            counters.shed += skipped["shed"]
            counters.mistimed += skipped["mistimed"]
            deliveries = self.inbox.deliveries
            while deliveries and deliveries[0].taken == len(deliveries[0].pictures):
                self._watched.append(deliveries.popleft())
            if self._watched or keeper.has_full_segment:
                self._save_at = 0

    def save(self) -> None:
        """Store all that was remembered, and only then acknowledge it."""
        if self._save_at == math.inf:
            return
        with self._writing() as keeper:
            keeper.save()
        self._save_at, self.problem = math.inf, ""
        while self._watched:
            delivery = self._watched.pop()
            delivery.stored.set_result(delivery.rejected)

    def change(self, edit: Callable[[Keeper], Result]) -> Result:
        """Saves first, so that a refused edit, which takes the stream back to its checkpoint, loses nothing."""
        with self.contained():
            self.save()
        with self._writing() as keeper:
            return edit(keeper)

    def interrupt(self) -> None:
        """The camera's next frame starts a new run."""
        self._camera_lookout = None

    def close(self) -> None:
        self._refuse_deliveries(NotFoundError(f"The stream {self.inbox.stream!r} has been deleted."))

    def _refuse_deliveries(self, error: WatError) -> None:
        while self._watched:
            self._watched.pop().stored.set_exception(error)
        while self.inbox.deliveries:
            self.inbox.deliveries.popleft().stored.set_exception(error)

    @contextmanager
    def contained(self) -> Iterator[None]:
        """A failure takes this stream back to its checkpoint, shows in its status, and goes no further."""
        try:
            yield
        except Exception as error:
            problem = str(error) if isinstance(error, WatError) else "Watching failed. The server's log has the cause."
            if problem != self.problem:
                _log.error(
                    "watching failed",
                    stream=self.inbox.stream,
                    problem=problem,
                    exc_info=not isinstance(error, WatError),
                )
            self._keepers.discard(self.inbox.stream)
            self.problem, self._save_at, self._rest_until = problem, math.inf, time.monotonic() + _REST_S
            self._refuse_deliveries(UnavailableError(problem))

    @contextmanager
    def _writing(self) -> Iterator[Keeper]:
        with self._keepers.writing(self.inbox.stream) as keeper:
            if keeper is not self._keeper:
                self._keeper, self._camera_lookout = keeper, None
                if self._save_at < math.inf:
                    raise UnavailableError("Another program wrote to the stream, so its last frames were not stored.")
            yield keeper
