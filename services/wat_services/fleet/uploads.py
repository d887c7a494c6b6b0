"""Turns the pictures of an AddFrames call into records, and finds the bad ones without waiting for a keeper."""

import time
from collections.abc import Sequence

from wat_pipeline.errors import InputError
from wat_pipeline.sources.pictures import Unreadable, still_sample
from wat_pipeline.times import mistimed
from wat_services.broker.records import CAPTURED_AT, MAX_PICTURE_BYTES, Record, write_time


def records_of(stream: str, pictures: Sequence[tuple[bytes, float]]) -> tuple[list[Record], dict[int, str]]:
    """One for each, and the reasons for those that are rejected. They go without their pictures, to be counted."""
    records, rejected, now = [], {}, time.time()
    for index, (data, taken_at) in enumerate(pictures):
        if reason := mistimed(taken_at, now):
            data, taken_at, rejected[index] = b"", 0.0, reason
        else:
            try:
                data = _fitted(stream, data, taken_at)
            except InputError as error:
                data, rejected[index] = b"", str(error)
        records.append(Record(stream.encode(), data, {CAPTURED_AT: write_time(taken_at)}))
    return records, rejected


def _fitted(stream: str, data: bytes, taken_at: float) -> bytes:
    if isinstance(sample := still_sample(stream, data, taken_at), Unreadable):
        raise InputError(sample.reason)
    return data if len(data) <= MAX_PICTURE_BYTES else sample.picture.jpeg()
