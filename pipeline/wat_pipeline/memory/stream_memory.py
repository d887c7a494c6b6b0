"""One stream's memory: a pure function of its frames, their order and their descriptors."""

import math
from dataclasses import dataclass, field

import numpy as np
import torch
from numpy.typing import NDArray
from pydantic import BaseModel
from torch import Tensor

from wat_pipeline.errors import InputError
from wat_pipeline.memory.entries import ROW, Entries
from wat_pipeline.memory.eviction import EvictionRule
from wat_pipeline.memory.holds import Holds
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
    mistimed: int = 0
    shed: int = 0
    evicted: int = 0


@dataclass
class StreamMemory:
    room: Room
    entries: Entries = field(default_factory=lambda: Entries(*Entries.nothing()))
    counters: Counters = field(default_factory=Counters)
    watched: list[Interval] = field(default_factory=list)
    """When frames came."""
    holds: Holds = field(default_factory=Holds)

    def admit(self, time: float, size: int, focus: Focus, descriptor: Tensor) -> int:
        """Remember a new picture, evicting others as needed, and return its id."""
        entry_id = self.counters.admitted
        self.counters.admitted += 1
        self.shrink(spare_entries=1, spare_bytes=size)
        self.entries.insert(np.array((entry_id, time, time, size, focus, True), ROW), descriptor)
        add_interval(self.watched, time, time)
        return entry_id

    def extend(self, entry_id: int | None, time: float) -> None:
        """Note that an entry's picture stood until `time`."""
        rows = self.entries.rows
        for row in np.flatnonzero(rows["id"] == entry_id):
            rows["until"][row] = until = max(time, float(rows["until"][row]))
            add_interval(self.watched, float(rows["time"][row]), until)

    def shrink(self, spare_entries: int = 0, spare_bytes: int = 0) -> None:
        """Evict until this much of the room is free. Held entries take none of it."""
        rows = self.entries.rows
        free = ~self.holds.protected(rows)
        short_term = rows["id"] >= self.counters.admitted - self.room.short_term
        while True:
            count, staying = int((free & rows["long_term"]).sum()), free & (rows["long_term"] | short_term)
            overhead = (int(staying.sum()) + spare_entries) * self.entries.overhead_bytes
            too_big = spare_bytes + overhead + int(rows["size"].sum(where=staying)) > self.room.bytes
            if count < 2 or not (too_big or count + spare_entries > (self.room.entries or math.inf)):
                break
            self._evict_among(np.flatnonzero(free & rows["long_term"]))
        if (gone := free & ~staying).any():
            self.entries.remove(gone)

    def drop(self, ids: range) -> None:
        rows = self.entries.rows
        self.entries.remove((rows["id"] >= ids.start) & (rows["id"] < ids.stop))

    def unwatch(self, start: float, end: float) -> None:
        """Drop the record of the runs of frames that lay wholly between start and end."""
        self.watched[:] = [(first, last) for first, last in self.watched if first < start or last > end]

    def showing(self, since: float, until: float) -> NDArray[np.bool_]:
        """Which entries show any moment from `since` to `until`."""
        rows = self.entries.rows
        # A span ends where the next picture starts, so only a span with no such successor owns its end.
        reaches = (rows["until"] > since) | ((rows["until"] == since) & (since not in rows["time"]))
        return np.asarray((rows["time"] <= until) & (reaches | (rows["time"] >= since)))

    def window(
        self, since: float = -math.inf, until: float = math.inf, among: NDArray[np.bool_] | bool = True
    ) -> Entries:
        """A copy of those entries, their spans cut to fit."""
        chosen = self.entries.select(self.showing(since, until) & among)
        chosen.rows["time"] = chosen.rows["time"].clip(min=since)
        chosen.rows["until"] = chosen.rows["until"].clip(max=until)
        return chosen

    def timeline(self) -> list[Period]:
        return periods(self.entries.rows, self.watched)

    def _evict_among(self, candidates: NDArray[np.intp]) -> None:
        rows, descriptors = self.entries.rows, self.entries.descriptors
        if len(candidates) < len(rows):
            descriptors = descriptors[candidates]
        spans = torch.from_numpy(np.stack([rows["time"][candidates], rows["until"][candidates]], 1))
        most = max(1, len(candidates) // _BATCH_SHARE)
        victims = set(self.room.rule(descriptors, spans.to(descriptors.device), most))
        if not victims or not victims <= set(range(len(candidates))):
            raise InputError(f"The eviction rule must return row numbers below {len(candidates)}.")
        rows["long_term"][candidates[list(victims)]] = False
        self.counters.evicted += len(victims)
