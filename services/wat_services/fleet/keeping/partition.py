"""A partition that this keeper holds: its streams, and how far it has got."""

import threading
import time
from collections.abc import Callable

from cachetools import TTLCache

from wat_pipeline.errors import WatError
from wat_pipeline.storage.store import OvertakenError
from wat_services.fleet.directory import Claim, Directory
from wat_services.fleet.keeping.resident import OpenKeeper, Resident
from wat_services.statuses import UnavailableError

_LEASE_S = 2.0  # Far less than the group takes to replace a keeper that has gone silent.
_LONGEST_CATCH_UP_S = 20.0  # Beyond this it is a backlog, and answers say how fresh they are.


class Partition:
    def __init__(
        self, number: int, claim: Claim, offsets: range, directory: Directory, open_keeper: OpenKeeper
    ) -> None:
        """`offsets` run from the first that no checkpoint may cover to the end of the log."""
        self.number = number
        self.next_offset = self.committed = offsets.start
        self.lost_before = 0
        """Retention dropped unread records, up to this offset."""
        self.waiting_since: float | None = None
        """When the log got the oldest record that is still to be applied."""
        self.residents: dict[str, Resident] = {}
        self.is_held = True
        self._claim = claim
        self._end_when_claimed = offsets.stop
        self._claimed_at = self._confirmed_at = time.monotonic()
        self._directory = directory
        self._open_keeper = open_keeper
        self._outcomes: TTLCache[int, int | WatError] = TTLCache(10_000, ttl=120)
        self._progress = threading.Condition()
        for stream in directory.living_in(number):
            self.resident(stream)

    @property
    def has_caught_up(self) -> bool:
        return self.next_offset >= self._end_when_claimed

    def resident(self, stream: str) -> Resident:
        if stream not in self.residents:
            new = Resident(stream, self._directory.store_of(stream), self._open_keeper, self.release)
            self.residents.setdefault(stream, new)
        return self.residents[stream]

    def confirm(self) -> None:
        asked_at = time.monotonic()
        try:
            self._claim.confirm()
        except OvertakenError:
            self.release()
            raise
        self._confirmed_at = asked_at

    def release(self) -> None:
        with self._progress:
            self.is_held = False
            self._progress.notify_all()

    def advance(self, next_offset: int) -> None:
        with self._progress:
            self.next_offset = next_offset
            self._progress.notify_all()

    def reach_end(self) -> None:
        """Nothing is left to read, though expired records or transactions may have left offsets unused."""
        with self._progress:
            self.waiting_since, self._end_when_claimed = None, 0
            self._progress.notify_all()

    def conclude(self, offset: int, outcome: int | WatError) -> None:
        with self._progress:
            self._outcomes[offset] = outcome
            self._progress.notify_all()

    def outcome(self, offset: int, seconds: float) -> int:
        """Of a command."""
        self._wait(lambda: offset in self._outcomes or self.next_offset > offset, seconds)
        with self._progress:
            outcome = self._outcomes.get(offset, UnavailableError("Another keeper applied it."))
        if isinstance(outcome, WatError):
            raise outcome
        return outcome

    def await_applied(self, offset: int, seconds: float) -> None:
        self._wait(lambda: self.next_offset > offset, seconds)

    def await_readable(self, seconds: float) -> None:
        """It must know all that its last keeper did, and must not have been replaced while it was frozen."""
        late = self._claimed_at + _LONGEST_CATCH_UP_S
        self._wait(lambda: self.has_caught_up or time.monotonic() > late, seconds)
        if time.monotonic() - self._confirmed_at > _LEASE_S:
            self.confirm()

    def _wait(self, is_done: Callable[[], bool], seconds: float) -> None:
        with self._progress:
            self._progress.wait_for(lambda: is_done() or not self.is_held, seconds)
            if not self.is_held:
                raise UnavailableError("The stream is moving to another keeper.")
            if not is_done():
                raise UnavailableError("The stream's keeper is still catching up.")
