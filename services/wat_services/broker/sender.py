"""Sends records, and knows what became of each."""

import threading
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from kafka import KafkaProducer
from kafka.errors import KafkaError

from wat_pipeline.settings import Settings
from wat_services.broker.connection import client_options, kafka_errors
from wat_services.broker.records import MAX_RECORD_BYTES, Record

_REQUEST_S = 10


class Sender:
    """Any thread may use it. It keeps trying a record for `patience_s`."""

    def __init__(self, settings: Settings, patience_s: int = 15) -> None:
        self._settings = settings
        self._patience_s = patience_s
        self._lock = threading.Lock()
        self._producer: Any = None

    def connect(self) -> None:
        with kafka_errors(self._settings):
            self._connected().partitions_for(self._settings.kafka_topic)

    def deliver(self, records: Sequence[Record], topic: str | None = None) -> list[int]:
        """Their offsets, once the broker has them all. After an error, it may have any of them."""
        topic = topic or self._settings.kafka_topic
        with kafka_errors(self._settings):
            producer = self._connected()
            try:
                sent = [producer.send(topic, r.value, r.key, list(r.headers.items()), r.partition) for r in records]
                return [future.get(self._patience_s + _REQUEST_S).offset for future in sent]
            except KafkaError:
                self._discard(producer)  # Its sequence numbers may no longer be the broker's.
                raise

    def close(self) -> None:
        self._discard(self._producer)

    def _connected(self) -> Any:
        with self._lock:
            self._producer = self._producer or KafkaProducer(
                **client_options(self._settings),
                allow_auto_create_topics=False,  # The broker's own would have no limits.
                max_request_size=MAX_RECORD_BYTES,
                batch_size=2**19,
                max_block_ms=1000 * _REQUEST_S,
                request_timeout_ms=1000 * _REQUEST_S,
                delivery_timeout_ms=1000 * self._patience_s,
                metrics_enabled=False,
            )
            return self._producer

    def _discard(self, producer: Any) -> None:
        with self._lock:
            if producer is None or producer is not self._producer:
                return
            self._producer = None
        with suppress(KafkaError):
            producer.close(timeout=0)
