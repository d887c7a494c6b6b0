"""Watches a file or folder into a stream once, and again only when it or the settings change."""

import hashlib
import math
import os
from collections.abc import Callable, Iterator
from dataclasses import replace

from wat_pipeline.errors import InputError
from wat_pipeline.sources.files import Source
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.storage.format import WatchedFile
from wat_pipeline.watching.keeper import Keeper

OnProgress = Callable[[float, float | None], None]
"""Gets the seconds watched so far, and an estimate of all that there are."""

_MOST_FILES = 500  # That one stream knows it has watched.


class Viewing:
    """One request to have a source in a stream, from the stream's time `start`, up to its own second `until`."""

    def __init__(self, source: Source, recipe: str, start: float | None, until: float) -> None:
        self._source = source
        self._start = start
        self._until = until
        self._path_digest = hashlib.sha256(os.fsencode(source.path)).hexdigest()[:16]
        self._fingerprint = hashlib.sha256(f"{source.fingerprint} {recipe}".encode()).hexdigest()[:32]

    def done(self, keeper: Keeper) -> WatchedFile | None:
        """The stream's record of this source, if there is nothing left to watch."""
        record = self._record(keeper)
        if record and self._matches(record) and (record.finished or record.end >= record.start + self._until):
            return record
        return None

    def watch(self, keeper: Keeper, on_progress: OnProgress) -> WatchedFile:
        record = self._resume(keeper) or self._begin(keeper)
        counters = keeper.state.counters
        others_unreadable = counters.unreadable - record.unreadable

        def note_progress(time: float) -> None:
            record.end, record.next_id = time, counters.admitted
            record.unreadable = counters.unreadable - others_unreadable
            on_progress(time - record.start, self._source.seconds and min(self._source.seconds, self._until))

        last_problem = "it has none"
        finished = True

        def remaining() -> Iterator[Sample | Unreadable]:
            nonlocal finished, last_problem
            resume_after = record.end
            for sample in self._source.samples():
                if sample.time > self._until:
                    finished = False
                    return
                if isinstance(sample, Unreadable):
                    last_problem = sample.reason.rstrip(".")
                if record.start + sample.time > resume_after:
                    yield replace(sample, time=record.start + sample.time)

        keeper.add(remaining(), gapless=True, on_batch=note_progress)
        record.unreadable = counters.unreadable - others_unreadable
        if record.first_id == record.next_id:
            where = "" if finished else f" up to {self._until:g} s"
            raise InputError(f"{self._source.path} has no readable frame{where}: {last_problem}.")
        if finished:
            record.finished = True
            keeper.state.pace.interrupt()
        else:
            record.end = record.start + self._until
            keeper.memory.extend(keeper.state.pace.entry_id, record.end)
        keeper.save()
        return record

    def _record(self, keeper: Keeper) -> WatchedFile | None:
        """The path's latest. With another explicit start, a path is other footage, as when a recorder reuses it."""
        files = (file for file in reversed(keeper.state.files) if file.path_digest == self._path_digest)
        return next((file for file in files if self._start in (None, file.start)), None)

    def _matches(self, record: WatchedFile) -> bool:
        return record.fingerprint == self._fingerprint

    def _resume(self, keeper: Keeper) -> WatchedFile | None:
        record = self._record(keeper)
        untouched = record and self._matches(record) and record.next_id == keeper.state.counters.admitted
        return record if untouched else None

    def _begin(self, keeper: Keeper) -> WatchedFile:
        """Take out what an earlier version of the source put in, and start its record afresh."""
        state, memory = keeper.state, keeper.memory
        start = self._start
        if earlier := self._record(keeper):
            memory.drop(range(earlier.first_id, earlier.next_id))
            memory.unwatch(earlier.start, earlier.end)
            state.files.remove(earlier)
            start = earlier.start
        if start is None:
            start = math.floor(memory.watched[-1][1]) + 1.0 if memory.watched else 0.0
        next_id = state.counters.admitted
        record = WatchedFile(
            path_digest=self._path_digest,
            fingerprint=self._fingerprint,
            start=start,
            end=start - 1,
            first_id=next_id,
            next_id=next_id,
        )
        state.files = [*state.files, record][-_MOST_FILES:]
        state.pace.interrupt()
        return record
