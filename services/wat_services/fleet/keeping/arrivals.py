"""Reads what anyone may have written to the topic."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from wat_pipeline.errors import InputError
from wat_pipeline.names import stream_name
from wat_pipeline.sources.pictures import Sample, Unreadable, still_sample
from wat_pipeline.watching.focus import FOCUS_BYTES, NO_FOCUS
from wat_pipeline.watching.lookout import Judged
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.broker import records
from wat_services.broker.records import Record, read_time
from wat_services.fleet.identity import Identity


@dataclass(frozen=True, slots=True)
class Arrival:
    stream: str
    record: Record
    origin: wire.Origin
    seal: wire.Seal
    """Empty for a record from outside the fleet."""
    time: float
    repeats: float | None

    @property
    def is_command(self) -> bool:
        return self.seal.HasField("command")

    @property
    def is_judged(self) -> bool:
        return self.repeats is not None or records.CHANGED in self.record.headers

    @property
    def is_from_outside(self) -> bool:
        return not (self.seal.sender or self.is_command)

    def sample(self) -> Sample | Judged | Unreadable:
        if self.repeats is not None and not self.record.value:
            return Judged(self.time, None, self.repeats, NO_FOCUS)
        sample = still_sample(self.stream, self.record.value, self.time)
        if isinstance(sample, Unreadable) or not self.is_judged:
            return sample
        changed = self.record.headers.get(records.CHANGED)
        focus = np.frombuffer(changed, np.uint8) if changed else NO_FOCUS
        return Judged(self.time, sample.picture, self.repeats, focus)


def origin_of(message: Any) -> wire.Origin:
    return wire.Origin(partition=message.partition, offset=message.offset, appended_at=message.timestamp / 1000)


def read_arrival(message: Any, identity: Identity) -> Arrival:
    """From one of the consumer's records. An InputError says what is wrong with it."""
    if not message.key:
        raise InputError("The record has no key. The key is the stream's name.")
    try:
        stream = stream_name(message.key.decode())
    except UnicodeDecodeError:
        raise InputError("The record's key is not UTF-8 text.") from None
    value = message.value or b""
    if len(value) > records.MAX_PICTURE_BYTES:
        raise InputError(f"The picture has {len(value):,} bytes, but the limit is {records.MAX_PICTURE_BYTES:,}.")
    headers = {name: content for name, content in message.headers if content is not None and name in records.HEADERS}
    if any(len(content) > records.MAX_HEADER_BYTES for content in headers.values()):
        raise InputError(f"A header is longer than the limit of {records.MAX_HEADER_BYTES:,} bytes.")
    if len(headers.get(records.CHANGED, b"")) not in (0, FOCUS_BYTES):
        raise InputError(f"The header {records.CHANGED} must have {FOCUS_BYTES} bytes, or none.")
    seal = identity.verify(stream, headers[records.SEAL]) if records.SEAL in headers else wire.Seal()
    origin = seal.forwarded_from if seal.HasField("forwarded_from") else origin_of(message)
    captured_at = read_time(headers, records.CAPTURED_AT)
    time = origin.appended_at if captured_at is None else captured_at
    return Arrival(
        stream, Record(stream.encode(), value, headers), origin, seal, time, read_time(headers, records.REPEATS)
    )
