"""One stream's memory: a pure function of its frames, their order and their descriptors."""

import math
from dataclasses import dataclass

import numpy as np
import torch
from pydantic import BaseModel
from torch import Tensor

from wat_pipeline.errors import InputError
from wat_pipeline.memory.entries import ROW, Entries
from wat_pipeline.memory.eviction import EvictionRule
from wat_pipeline.memory.timeline import Interval, Period, add_interval, periods
from wat_pipeline.watching.focus import Focus

_BATCH_SHARE = 64  # A rule may evict one entry in this many at once, which spreads its cost.


@dataclass(frozen=True)
class Room:
    """How much a stream may hold, and who decides what goes."""

    rule: EvictionRule
    entries: int | None
    bytes: int
    short_term: int


class Counters(BaseModel):
    """What became of a stream's frames."""

    admitted: int = 0
    repeated: int = 0
    unreadable: int = 0
    evicted: int = 0


class StreamMemory:
    def __init__(self, room: Room, entries: Entries, counters: Counters, watched: list[Interval]) -> None:
        self._room = room
        self.entries = entries
        self.counters = counters
        self.watched = watched

    def admit(self, time: float, size: int, focus: Focus, descriptor: Tensor) -> int:
        """Remember a new picture, evicting others as needed, and return its id."""
        self._make_room(size, overhead=ROW.itemsize + 2 * len(descriptor))
        entry_id = self.counters.admitted
        self.counters.admitted += 1
        self.entries.insert(np.array((entry_id, time, time, size, focus, True), ROW), descriptor)
        add_interval(self.watched, time, time)
        rows = self.entries.rows
        expired = ~rows["long_term"] & (rows["id"] <= entry_id - self._room.short_term)
        if expired.any():
            self.entries.remove(expired)
        return entry_id

    def extend(self, time: float) -> None:
        """Note that the last admitted picture stood until `time`."""
        rows = self.entries.rows
        for row in np.flatnonzero(rows["id"] == self.counters.admitted - 1):
            rows["until"][row] = until = max(time, float(rows["until"][row]))
            add_interval(self.watched, float(rows["time"][row]), until)

    def drop(self, ids: range) -> None:
        rows = self.entries.rows
        self.entries.remove((rows["id"] >= ids.start) & (rows["id"] < ids.stop))

    def unwatch(self, start: float, end: float) -> None:
        """Drop the record of the runs of frames that lay wholly between start and end."""
        self.watched[:] = [(first, last) for first, last in self.watched if first < start or last > end]

    def window(self, since: float = -math.inf, until: float = math.inf) -> Entries:
        """A copy of the entries that show any moment from `since` to `until`, their spans cut to fit."""
        rows = self.entries.rows
        # A span ends where the next picture starts, so only a span with no such successor owns its end.
        reaches = (rows["until"] > since) | ((rows["until"] == since) & (since not in rows["time"]))
        chosen = self.entries.select((rows["time"] <= until) & (reaches | (rows["time"] >= since)))
        chosen.rows["time"] = chosen.rows["time"].clip(min=since)
        chosen.rows["until"] = chosen.rows["until"].clip(max=until)
        return chosen

    def timeline(self) -> list[Period]:
        return periods(self.entries.rows, self.watched)

    def _make_room(self, size: int, overhead: int) -> None:
        while self._is_full(size, overhead):
            rows = self.entries.rows
            candidates = np.flatnonzero(rows["long_term"])
            descriptors = self.entries.descriptors
            if len(candidates) < len(rows):
                descriptors = descriptors[candidates]
            spans = np.stack([rows["time"][candidates], rows["until"][candidates]], 1)
            most = max(1, len(candidates) // _BATCH_SHARE)
            victims = set(self._room.rule(descriptors, torch.from_numpy(spans).to(descriptors.device), most))
            if not victims or not victims <= set(range(len(candidates))):
                raise InputError(f"The eviction rule must return row numbers below {len(candidates)}.")
            rows["long_term"][candidates[list(victims)]] = False
            self.counters.evicted += len(victims)

    def _is_full(self, size: int, overhead: int) -> bool:
        rows, room = self.entries.rows, self._room
        count = int(rows["long_term"].sum())
        staying = rows["long_term"] | (rows["id"] > self.counters.admitted - room.short_term)
        needed = size + int(rows["size"].sum(where=staying)) + (int(staying.sum()) + 1) * overhead
        return count >= 2 and (needed > room.bytes or count >= (room.entries or math.inf))
