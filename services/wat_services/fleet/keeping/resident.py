"""One stream at its home: its memory, opened when first needed, and its records that wait to be applied."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count

import structlog

from wat_pipeline.errors import StorageError
from wat_pipeline.storage.archive import erase, latest_checkpoint
from wat_pipeline.storage.format import LogState, StreamState
from wat_pipeline.storage.store import OutageError, OvertakenError, Store
from wat_pipeline.watching.keeper import Keeper
from wat_services.fleet.keeping.arrivals import Arrival

OpenKeeper = Callable[[str, Store], Keeper]

_RETRY_S = 30.0  # After damage, in case someone has restored the stream.
_STAMPS = count(1)

_log = structlog.get_logger()


class Resident:
    """Any thread may read it. Only the keeper's own thread changes it."""

    def __init__(self, name: str, store: Store, open_keeper: OpenKeeper, on_overtaken: Callable[[], None]) -> None:
        self.name = name
        self.waiting: deque[Arrival] = deque()
        self.damage = ""
        self.opened_at = self.changed_at = 0
        """Stamps that no two openings or changes share."""
        self.last_arrival: float | None = None
        self.last_wait_s = 0.0
        self._store = store
        self._open_keeper = open_keeper
        self._on_overtaken = on_overtaken
        self._keeper: Keeper | None = None
        self._retry_at = 0.0
        self._lock = threading.RLock()

    @property
    def is_open(self) -> bool:
        return self._keeper is not None

    @property
    def unsaved(self) -> bool:
        return self._keeper is not None and self._keeper.unsaved

    @property
    def unsaved_bytes(self) -> int:
        return self._keeper.archive.unsaved_bytes if self._keeper else 0

    @contextmanager
    def reading(self) -> Iterator[Keeper]:
        """Any StorageError but an OutageError means damage."""
        with self._lock:
            keeper = self._keeper or self._open()
            try:
                yield keeper
            except OutageError:
                raise
            except StorageError:
                if keeper.archive.is_current:
                    raise
                self._on_overtaken()
                raise OvertakenError(f"Another keeper has written to {self.name!r}.") from None

    @contextmanager
    def writing(self) -> Iterator[Keeper]:
        """Damage takes the stream back to its checkpoint."""
        with self._lock:
            try:
                with self.reading() as keeper:
                    yield keeper
            except StorageError as error:
                if self._keeper and not isinstance(error, OutageError):
                    self._note_damage(error)
                raise
            finally:
                self.changed_at = next(_STAMPS)

    def save(self) -> None:
        """Damage stays this stream's own."""
        with self.despite_damage(), self.writing() as keeper:
            keeper.save()

    def erase(self, log: LogState) -> None:
        with self._lock:
            erase(self._store, StreamState(stream=self.name, log=log))
            self._keeper, self.damage, self.last_arrival, self.changed_at = None, "", None, next(_STAMPS)

    @contextmanager
    def despite_damage(self) -> Iterator[None]:
        try:
            yield
        except StorageError as error:
            if isinstance(error, OutageError):
                raise

    def _open(self) -> Keeper:
        if self.damage and time.monotonic() < self._retry_at:
            raise StorageError(self.damage)
        while self._keeper is None:
            checkpoint = latest_checkpoint(self._store)
            try:
                self._keeper = self._open_keeper(self.name, self._store)
            except OutageError:
                raise
            except StorageError as error:
                if latest_checkpoint(self._store) == checkpoint:  # Or else its last keeper was still writing.
                    self._note_damage(error)
                    raise
        self._keeper.unsaved = self._keeper.archive.is_outdated
        self.damage, self.opened_at, self.changed_at = "", next(_STAMPS), next(_STAMPS)
        return self._keeper

    def _note_damage(self, error: StorageError) -> None:
        if str(error) != self.damage:
            _log.error("stream damaged", stream=self.name, problem=str(error))
        self._keeper, self.damage, self._retry_at = None, str(error), time.monotonic() + _RETRY_S
