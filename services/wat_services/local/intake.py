"""Watches many streams at once: one batch across them for the encoder, the least served first."""

import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor, wait
from itertools import islice

from wat_pipeline.watching.describers import Describer
from wat_pipeline.watching.keeper import describe_new
from wat_services.local.lane import Batch, Lane
from wat_services.local.scheduler import Jobs

_LONGEST_GATING_S = 0.1
_SAVERS = 4


class Intake:
    def __init__(self, describer: Describer, batch_size: int, wake: Callable[[], None]) -> None:
        self.lanes: dict[str, Lane] = {}
        self.chores = Jobs(wake)
        """Changes to lanes, which run between batches with no save under way."""
        self._describer = describer
        self._batch_size = batch_size
        self._wake = wake
        self._savers = ThreadPoolExecutor(_SAVERS, "saver")  # The encoder never waits for a disk.
        self._saves: set[Future[None]] = set()

    def step(self) -> bool:
        """Do one batch, or one chore. False if there was nothing to do."""
        had_chore = bool(self.chores)
        if had_chore:
            wait(self._saves.copy())
            self.chores.run_next()
        batches = self._gate()
        self._remember(batches)
        for lane in self.lanes.values():
            if lane.is_due_for_saving:
                lane.saving = True
                self._saves.add(save := self._savers.submit(self._save, lane))
                save.add_done_callback(self._saves.discard)
        return had_chore or bool(batches)

    def close(self) -> None:
        self._savers.shutdown()
        for lane in self.lanes.values():
            self._save(lane)

    def _gate(self) -> dict[Lane, Batch]:
        ready = sorted((lane for lane in self.lanes.values() if lane.is_ready), key=lambda lane: lane.inbox.load)
        batches: dict[Lane, Batch] = {}
        room, deadline = self._batch_size, time.monotonic() + _LONGEST_GATING_S
        for lane in ready:
            with lane.contained():
                batches[lane] = lane.look(max(1, self._batch_size // len(ready)))
                room -= batches[lane].new_frames
            if room <= 0 or time.monotonic() > deadline:
                break
        return batches

    def _remember(self, batches: dict[Lane, Batch]) -> None:
        try:
            together = iter(describe_new(self._describer, (s for batch in batches.values() for s in batch.sightings)))
        except Exception:
            together = None  # Each stream then tries alone, so that the failure falls on its owner.
        for lane, batch in batches.items():
            with lane.contained():
                own = (
                    list(islice(together, batch.new_frames))
                    if together
                    else describe_new(self._describer, batch.sightings)
                )
                lane.remember(batch, own)

    def _save(self, lane: Lane) -> None:
        with lane.contained():
            lane.save()
        lane.saving = False
        self._wake()
