"""Keeps one stream: frames go through the gate and the describer into memory, and on to disk."""

import time
from collections.abc import Callable, Iterable, Iterator, Sequence

import torch
from torch import Tensor

from wat_pipeline.memory.entries import Entries, Rows
from wat_pipeline.memory.eviction import eviction_rule
from wat_pipeline.memory.stream_memory import Room, StreamMemory
from wat_pipeline.models.vlm import Features
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame
from wat_pipeline.settings import Settings
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.storage.archive import Archive
from wat_pipeline.storage.compaction import Budget
from wat_pipeline.storage.format import StreamState
from wat_pipeline.storage.store import Store
from wat_pipeline.watching.describers import Describer, Description
from wat_pipeline.watching.gate import ChangeGate
from wat_pipeline.watching.lookout import Judged, Lookout, Pace, Sighting

_BATCH = 8
_LONGEST_BATCH = 120  # Frames, counting repeats, so that an idle stream reports progress too.
_SAVE_EVERY_S = 5.0


class Keeper:
    """A stream as of its last checkpoint, plus what has been added since. After any error, make a new one."""

    def __init__(
        self, stream: str, store: Store, settings: Settings, describer: Describer, device: torch.device
    ) -> None:
        self._settings, self._profile = settings, profile_for(settings)
        self._describer = describer
        self._pinned: dict[int, Features] = {}
        self._saved_at = time.monotonic()
        self.unsaved = False

        self.archive = Archive(store, describer.tag)
        stored = self.archive.load(self._redescribe)
        self.state, gate, rows, descriptors = stored or (StreamState(stream=stream), {}, *Entries.nothing())
        if "disk_budget" in settings.model_fields_set:
            self.state.last_set_budget = settings.disk_budget
        self.lookout = self.new_lookout(self.state.pace)
        """The one that is stored with the stream."""
        if self.lookout.gate:
            self.lookout.gate.restore(gate)
        entries = Entries(rows, descriptors.to(device))
        self.memory = StreamMemory(self._room(), entries, self.state.counters, self.state.watched, self.state.holds)

    @property
    def budget(self) -> Budget:
        return Budget(self.state.disk_budget or self.state.last_set_budget or self._settings.disk_budget)

    def set_budget(self, disk_budget: int | None) -> None:
        """Give the stream a disk budget of its own, or None for that of the settings."""
        self.state.disk_budget = disk_budget
        self.memory.room = self._room()
        self.memory.shrink()

    def new_lookout(self, pace: Pace | None = None) -> Lookout:
        return Lookout(ChangeGate(self._settings.ignore) if self._profile.gated else None, pace or Pace())

    def add(
        self,
        samples: Iterable[Sample | Unreadable],
        *,
        gapless: bool = False,
        on_batch: Callable[[float], None] = lambda time: None,
    ) -> None:
        """Watch the samples, saving now and then. In `gapless` footage each picture stands until the next.

        `on_batch` gets the time of the last frame that memory has taken in, ahead of any save.
        """
        failures: list[Exception] = []

        def until_failure() -> Iterator[Sample | Unreadable]:
            try:
                yield from samples
            except Exception as error:
                failures.append(error)

        remaining, has_added = until_failure(), False
        while batch := self.look(remaining, self.lookout, _BATCH, gapless=gapless):
            self.remember(batch, iter(describe_new(self._describer, batch)), self.lookout)
            on_batch(batch[-1].time)
            if self.has_full_segment or time.monotonic() - self._saved_at >= _SAVE_EVERY_S:
                self.save()
            has_added = True
        if failures and has_added:  # What came before a source broke is still good.
            self.save()
        if failures:
            raise failures[0]

    def look(
        self, samples: Iterator[Sample | Judged | Unreadable], lookout: Lookout, most_new: int, *, gapless: bool = False
    ) -> list[Sighting]:
        """Gate the next batch; it is empty once the samples run out. Do not save until it is remembered."""
        if not self._still_stands(lookout.pace):
            lookout.pace.interrupt()
        batch: list[Sighting] = []
        new_frames, spare_bytes = 0, self.budget.segment_bytes
        for sample in samples:
            self.unsaved = True
            if not isinstance(sample, Unreadable) and (sighting := lookout.look(sample, gapless=gapless)):
                batch.append(sighting)
                new_frames += bool(sighting.jpeg)
                spare_bytes -= len(sighting.jpeg)
            else:
                self.state.counters.unreadable += 1
            if new_frames == most_new or len(batch) == _LONGEST_BATCH or spare_bytes <= 0:
                break
        return batch

    def remember(self, batch: Sequence[Sighting], descriptions: Iterator[Description], lookout: Lookout) -> None:
        """Take in a batch, drawing one description for each new picture."""
        for sighting in batch:
            if sighting.follows:
                self.memory.extend(lookout.pace.entry_id, sighting.time)
            if sighting.jpeg:
                lookout.pace.entry_id = self._admit(sighting, next(descriptions))
            else:
                self.state.counters.repeated += 1

    def frames(self, rows: Rows, *, with_jpegs: bool = True) -> list[Frame]:
        jpegs = self.archive.jpegs(rows["id"].tolist()) if with_jpegs else [b""] * len(rows)
        spans = rows[["time", "until"]].tolist()
        return [Frame(self.state.stream, time, until, jpeg) for (time, until), jpeg in zip(spans, jpegs, strict=True)]

    @property
    def has_full_segment(self) -> bool:
        return self.archive.unsaved_bytes >= self.budget.segment_bytes

    def save(self) -> None:
        gate = self.lookout.gate
        if gate and not self._still_stands(self.state.pace):
            gate.restore({})  # Its thumbnail must not outlive the entry that it shows.
        self._unpin_dropped()
        self.archive.save(self.memory.entries, self.state, gate.state() if gate else {}, self.budget)
        self._saved_at = time.monotonic()
        self.unsaved = False

    def _still_stands(self, pace: Pace) -> bool:
        """False once the run's last entry has been dropped, or its span cut short."""
        rows = self.memory.entries.rows
        return bool((rows["until"][rows["id"] == pace.entry_id] >= (pace.last_time or 0)).any())

    def _room(self) -> Room:
        profile = self._profile
        return Room(eviction_rule(profile.eviction), profile.capacity, self.budget.live_bytes, profile.short_term)

    def _admit(self, sighting: Sighting, description: Description) -> int:
        until = self._drop_twin(sighting)
        entry_id = self.memory.admit(sighting.time, len(sighting.jpeg), sighting.focus, description.descriptor)
        self.memory.extend(entry_id, until)
        self.archive.add(entry_id, sighting.jpeg)
        if description.pinned:
            self._pinned[entry_id] = description.pinned
        return entry_id

    def _unpin_dropped(self) -> None:
        if self._pinned:
            for dropped in self._pinned.keys() - self.memory.entries.rows["id"].tolist():
                del self._pinned[dropped]

    def _drop_twin(self, sighting: Sighting) -> float:
        """A frame that is sent again takes its own place. Returns the end of the span that it had."""
        rows = self.memory.entries.rows
        for twin in rows[rows["time"] == sighting.time]:
            if self.archive.jpegs([int(twin["id"])]) == [sighting.jpeg]:
                self.memory.drop(range(twin["id"], twin["id"] + 1))
                return float(twin["until"])
        return sighting.time

    def _redescribe(self, rows: Rows) -> Tensor:
        batches = (rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH))
        described = (self._describer.describe(self.archive.jpegs(b["id"].tolist()), list(b["focus"])) for b in batches)
        return torch.stack([description.descriptor for batch in described for description in batch])


def describe_new(describer: Describer, sightings: Iterable[Sighting]) -> list[Description]:
    """Describe, in one batch, those that show something new."""
    new = [sighting for sighting in sightings if sighting.jpeg]
    return describer.describe([s.jpeg for s in new], [s.focus for s in new]) if new else []
