"""Keeps one stream: frames go through the gate and the describer into memory, and on to disk."""

import time
from collections.abc import Callable, Iterable, Iterator

import torch
from torch import Tensor

from wat_pipeline.errors import InputError
from wat_pipeline.memory.entries import Entries, Rows
from wat_pipeline.memory.eviction import eviction_rule
from wat_pipeline.memory.stream_memory import Room, StreamMemory
from wat_pipeline.models.vlm import Features
from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.storage.archive import Archive
from wat_pipeline.storage.compaction import Budget
from wat_pipeline.storage.folder import Folder
from wat_pipeline.storage.format import StreamState
from wat_pipeline.watching.describers import Describer, Description
from wat_pipeline.watching.focus import Focus
from wat_pipeline.watching.gate import ChangeGate
from wat_pipeline.watching.lookout import Sighting, look

_BATCH = 8
_LONGEST_BATCH = 120  # Frames, counting repeats, so that an idle stream reports progress too.
_SAVE_EVERY_S = 5.0


class Keeper:
    """A stream as of its last checkpoint, plus what has been added since. After any error, make a new one."""

    def __init__(
        self, stream: str, folder: Folder, settings: Settings, describer: Describer, device: torch.device
    ) -> None:
        profile, self._budget = profile_for(settings), Budget(settings.disk_budget)
        self._describer = describer
        self._gate = ChangeGate(settings.ignore) if profile.gated else None
        self._pinned: dict[int, Features] = {}
        self._saved_at = time.monotonic()
        self.unsaved = False

        self.archive = Archive(folder, self._budget, describer.tag)
        self.state, entries = StreamState(stream=stream), Entries.empty(device)
        if stored := self.archive.load(self._redescribe):
            self.state, gate, rows, descriptors = stored
            entries = Entries(rows, descriptors.to(device))
            if self._gate:
                self._gate.restore(gate)
        room = Room(eviction_rule(profile.eviction), profile.capacity, self._budget.live_bytes, profile.short_term)
        self.memory = StreamMemory(room, entries, self.state.counters, self.state.watched)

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
        for batch in self._batches(samples, gapless):
            new = [sighting for sighting in batch if sighting.jpeg]
            described = iter(self._describe([s.jpeg for s in new], [s.focus for s in new]))
            for sighting in batch:
                if sighting.follows:
                    self.memory.extend(sighting.time)
                if sighting.jpeg:
                    self._admit(sighting, next(described))
                else:
                    self.state.counters.repeated += 1
            on_batch(batch[-1].time)
            if self.archive.has_full_segment or time.monotonic() - self._saved_at >= _SAVE_EVERY_S:
                self.save()

    def save(self) -> None:
        self.archive.save(self.memory.entries, self.state, self._gate.state() if self._gate else {})
        self._saved_at = time.monotonic()
        self.unsaved = False

    def _batches(self, samples: Iterable[Sample | Unreadable], gapless: bool) -> Iterator[list[Sighting]]:
        """The gate runs ahead of memory within a batch, so only a batch's end is fit for a checkpoint."""
        batch: list[Sighting] = []
        for sample in samples:
            self.unsaved = True
            if sighting := self._look(sample, gapless):
                batch.append(sighting)
            sizes = [len(sighting.jpeg) for sighting in batch if sighting.jpeg]
            if len(sizes) == _BATCH or len(batch) == _LONGEST_BATCH or sum(sizes) >= self._budget.segment_bytes:
                yield batch
                batch = []
        if batch:
            yield batch

    def _look(self, sample: Sample | Unreadable, gapless: bool) -> Sighting | None:
        if isinstance(sample, Sample):
            try:
                return look(sample, self._gate, follows=self.state.pace.follows(sample.time, gapless=gapless))
            except InputError:
                self.state.pace.interrupt()  # The gate may now hold a picture that memory does not.
        self.state.counters.unreadable += 1
        return None

    def _admit(self, sighting: Sighting, description: Description) -> None:
        until = self._drop_twin(sighting)
        entry_id = self.memory.admit(sighting.time, len(sighting.jpeg), sighting.focus, description.descriptor)
        self.memory.extend(until)
        self.archive.add(entry_id, sighting.jpeg)
        if description.pinned:
            self._pinned[entry_id] = description.pinned
            for evicted in self._pinned.keys() - self.memory.entries.rows["id"].tolist():
                del self._pinned[evicted]

    def _drop_twin(self, sighting: Sighting) -> float:
        """A frame that is sent again takes its own place. Returns the end of the span that it had."""
        rows = self.memory.entries.rows
        for twin in rows[rows["time"] == sighting.time]:
            if self.archive.jpegs([int(twin["id"])]) == [sighting.jpeg]:
                self.memory.drop(range(twin["id"], twin["id"] + 1))
                return float(twin["until"])
        return sighting.time

    def _describe(self, jpegs: list[bytes], focus: list[Focus]) -> list[Description]:
        return self._describer.describe(jpegs, focus) if jpegs else []

    def _redescribe(self, rows: Rows) -> Tensor:
        batches = [rows[start : start + _BATCH] for start in range(0, len(rows), _BATCH)]
        return torch.stack(
            [
                description.descriptor
                for batch in batches
                for description in self._describe(self.archive.jpegs(batch["id"].tolist()), list(batch["focus"]))
            ]
        )
