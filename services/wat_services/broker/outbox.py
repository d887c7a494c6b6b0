"""Records on their way to Kafka. They wait out an outage, up to a limit in bytes."""

import threading
from collections import deque

import structlog

from wat_pipeline.errors import WatError
from wat_pipeline.settings import Settings
from wat_services.broker.records import Record
from wat_services.broker.sender import Sender

_BATCH_BYTES = 500_000
_PATIENCE_S = 86_400  # Only the producer's own retries are free of duplicates, so it is left to them.
_SLOW_S = 10.0

_log = structlog.get_logger()


class Outbox:
    def __init__(self, settings: Settings) -> None:
        self.taken = self.sent = 0
        self._room = settings.publish_buffer
        self._sender = Sender(settings, _PATIENCE_S)
        self._sender.connect()
        self._waiting: deque[Record] = deque()
        self._bytes = 0
        self._is_dropping = False
        self._closed = threading.Event()
        self._changed = threading.Condition()
        threading.Thread(target=self._run, name="outbox", daemon=True).start()

    def put(self, record: Record) -> None:
        """When there is no room, the oldest go."""
        with self._changed:
            self._waiting.append(record)
            self.taken += 1
            self._bytes += record.size
            while self._bytes > self._room and len(self._waiting) > 1:
                self._bytes -= self._waiting.popleft().size
                if not self._is_dropping:
                    _log.warning("publish_buffer is full, so the oldest frames are dropped")
                self._is_dropping = True
            self._changed.notify_all()

    def drain(self, to_bytes: int = 0, seconds: float | None = None) -> bool:
        """Wait until no more than this much is unacknowledged."""
        with self._changed:
            return self._changed.wait_for(lambda: self._bytes <= to_bytes, seconds)

    def close(self) -> None:
        with self._changed:
            self._closed.set()
            self._changed.notify_all()
        self._sender.close()

    def _run(self) -> None:
        while batch := self._next_batch():
            self._deliver(batch)
            with self._changed:
                self._bytes -= sum(record.size for record in batch)
                self._is_dropping = False
                self._changed.notify_all()

    def _next_batch(self) -> list[Record]:
        batch, size = [], 0
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._closed.is_set())
            while self._waiting and size < _BATCH_BYTES and not self._closed.is_set():
                batch.append(self._waiting.popleft())
                size += batch[-1].size
        return batch

    def _deliver(self, batch: list[Record]) -> None:
        while not self._closed.is_set():
            slow = threading.Timer(_SLOW_S, _log.warning, ["Kafka does not answer, so frames are waiting"])
            slow.daemon = True
            slow.start()
            try:
                self._sender.deliver(batch)
            except WatError as error:
                _log.warning("sending failed", problem=str(error))
                self._closed.wait(_SLOW_S)
            else:
                self.sent += len(batch)
                return
            finally:
                slow.cancel()
