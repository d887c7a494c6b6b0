"""The gateway's engine on one machine."""

import asyncio
import math
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import torch
from PIL import Image

from wat_pipeline.errors import LimitError, NotFoundError, StorageError
from wat_pipeline.results import Frame
from wat_pipeline.sources.jpegs import encode
from wat_pipeline.sources.live import LiveSource
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.times import Window
from wat_pipeline.watcher import Watcher
from wat_pipeline.watching import exports, retention
from wat_pipeline.watching.focus import NO_FOCUS
from wat_pipeline.watching.keeper import Keeper
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.catalog import Catalog
from wat_services.local.answers import Answers
from wat_services.local.camera import Camera
from wat_services.local.inbox import Delivery
from wat_services.local.intake import Intake
from wat_services.local.lane import Lane
from wat_services.local.scheduler import Scheduler
from wat_services.local.status import flow_status, memory_status, observe
from wat_services.stream_config import StreamConfig

Result = TypeVar("Result")

_MAX_WAITING_BYTES = 256 * 2**20
_EXPIRY_SLACK, _LONGEST_EXPIRY_DELAY_S = 0.05, 600.0  # Expiring rewrites a segment, so it is done in bulk.


class LocalEngine:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._scheduler = Scheduler()
        # A question waits for the batch under way, and on a CPU a larger one is no faster.
        batch_size = 4 if watcher.models.hardware.device.type == "cpu" else 64
        self._intake = Intake(watcher.describer, batch_size, self._scheduler.wake)
        self._catalog = Catalog()
        self._cameras: dict[str, Camera] = {}
        self._waiting_bytes = 0
        self._answers = Answers(watcher, self._scheduler)
        self.ask, self.search = self._answers.ask, self._answers.search

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        worker = threading.Thread(target=self._scheduler.run, args=[self._intake.step], name="models", daemon=True)
        worker.start()
        blank = encode(Image.new("RGB", (8, 8)))
        await self._chore(lambda: self._watcher.describer.describe([blank], [NO_FOCUS]))  # Loads it, or fails, now.
        # This affects every thread but the worker, which has its team already. With several teams, OpenMP
        # stops spinning between operations, and generation takes half as long again.
        torch.set_num_threads(1)
        self._answers.start_loading()
        observe(
            lambda: {name: self._status(name) for name in self._catalog.streams}, self._watcher.models.feature_cache
        )
        expiring = asyncio.create_task(self._expire_for_ever())
        try:
            yield
        finally:
            expiring.cancel()
            self._scheduler.stop()
            await asyncio.to_thread(worker.join)
            for camera in self._cameras.values():
                camera.stop()
            self._intake.close()

    async def follow(self, catalog: Catalog) -> None:
        await self._chore(partial(self._follow, catalog))

    async def add_frames(self, stream: str, pictures: Sequence[tuple[bytes, float]]) -> Mapping[int, str]:
        size = sum(len(data) + 100 for data, _ in pictures)
        if self._waiting_bytes + size > _MAX_WAITING_BYTES:
            raise LimitError(f"{_MAX_WAITING_BYTES:,} bytes of frames may wait, and as many do. Try again soon.")
        delivery = Delivery(pictures)

        def release(_: object) -> None:
            self._waiting_bytes -= size

        self._lane(stream).inbox.deliveries.append(delivery)
        self._lane(stream)  # If it was closed meanwhile, nobody would answer.
        self._waiting_bytes += size
        self._scheduler.wake()
        stored = asyncio.wrap_future(delivery.stored)
        stored.add_done_callback(release)
        return await asyncio.shield(stored)

    async def frame(self, stream: str, time: float | None) -> Frame:
        return await self._read(stream, partial(exports.frame_at, time))

    async def export(self, stream: str, window: Window) -> AsyncGenerator[Frame | pb.Period]:
        export = exports.Export(window)
        while frames := await self._read(stream, export.next_frames):
            for frame in frames:
                yield frame
        for period in await self._read(stream, export.periods):
            yield pb.Period(
                kind=pb.Period.Kind.Value(f"KIND_{period.kind.upper()}"), start=period.start, end=period.end
            )

    async def status(self, stream: str) -> pb.Status:
        return await asyncio.to_thread(self._status, stream)

    async def forget(self, stream: str, window: Window) -> int:
        def forget(keeper: Keeper) -> int:
            count = retention.forget(keeper, *window)
            self._lane(stream).inbox.drop_live(*window)
            self._watcher.models.feature_cache.clear()
            return count

        return await self._change(stream, forget)

    async def delete(self, stream: str) -> None:
        def delete() -> None:
            self._watcher.delete(stream)
            self._close_lane(stream)

        await self._chore(delete)

    async def add_hold(self, stream: str, window: Window, reason: str) -> pb.Hold:
        hold = await self._change(stream, lambda keeper: retention.add_hold(keeper, *window, reason))
        return pb.Hold(**hold.model_dump())

    async def release_hold(self, stream: str, hold_id: str) -> None:
        await self._change(stream, lambda keeper: retention.release_hold(keeper, hold_id))

    def _follow(self, catalog: Catalog) -> None:
        before, self._catalog = self._catalog, catalog
        for name in self._intake.lanes.keys() - catalog.streams.keys():
            self._close_lane(name)
        for name, config in catalog.streams.items():
            lane = self._intake.lanes.get(name)
            if lane is None or config != before.streams.get(name):
                lane = self._intake.lanes[name] = lane or Lane(name, self._watcher.keepers)
                limit = partial(retention.set_limits, config.disk_budget, self._watcher.settings)
                with lane.contained():
                    lane.change(limit)
            self._connect(lane, None if name in catalog.paused else config)

    def _connect(self, lane: Lane, config: StreamConfig | None) -> None:
        """Leave the stream with the camera that `config` names, or with none."""
        name, wanted = lane.inbox.stream, None
        if config and config.source:
            wanted = LiveSource(config.source, config.username, config.password, config.insecure_tls)
        if name in self._cameras and self._cameras[name].source != wanted:
            self._cameras.pop(name).stop()
            lane.interrupt()
        if wanted and name not in self._cameras:
            lane.inbox.last_arrival = None
            self._cameras[name] = Camera(name, wanted, partial(self._offer, lane))

    def _offer(self, lane: Lane, sample: Sample | Unreadable) -> None:
        lane.inbox.offer(sample)
        self._scheduler.wake()

    def _close_lane(self, stream: str) -> None:
        if lane := self._intake.lanes.pop(stream, None):
            self._connect(lane, None)
            lane.close()

    def _status(self, stream: str) -> pb.Status:
        status, problem, patience_s = pb.Status(), "", 0.0
        try:
            status, patience_s = self._watcher.keepers.read(
                stream, lambda k: (memory_status(k), k.state.pace.patience_s), or_new=True
            )
        except StorageError as error:
            problem = str(error)
        if lane := self._intake.lanes.get(stream):
            camera = self._cameras.get(stream)
            problem = problem or lane.problem or (camera.problem if camera else "")
            status.MergeFrom(
                flow_status(lane.inbox, problem, 0 if camera else patience_s, paused=stream in self._catalog.paused)
            )
        return status

    async def _expire_for_ever(self) -> None:
        expired_at: dict[str, float] = {}
        while True:
            now = time.time()
            expired_at = {name: expired_at.get(name, -math.inf) for name in self._catalog.streams}
            for name, config in self._catalog.streams.items():
                max_age = config.max_age or self._watcher.settings.max_age
                if max_age and abs(now - expired_at[name]) >= min(_EXPIRY_SLACK * max_age, _LONGEST_EXPIRY_DELAY_S):
                    expired_at[name] = now
                    await self._chore(partial(self._expire, name, now - max_age))
            await asyncio.sleep(1)

    def _expire(self, stream: str, before: float) -> None:
        if lane := self._intake.lanes.get(stream):
            with lane.contained():
                lane.change(lambda keeper: retention.expire(keeper, before, self._watcher.models.feature_cache.discard))

    def _lane(self, stream: str) -> Lane:
        if (lane := self._intake.lanes.get(stream)) is None:
            raise NotFoundError(f"There is no stream called {stream!r}.")
        return lane

    async def _read(self, stream: str, reader: Callable[[Keeper], Result]) -> Result:
        return await asyncio.to_thread(self._watcher.keepers.read, stream, reader, or_new=True)

    async def _change(self, stream: str, edit: Callable[[Keeper], Result]) -> Result:
        return await self._chore(lambda: self._lane(stream).change(edit))

    async def _chore(self, chore: Callable[[], Result]) -> Result:
        return await asyncio.wrap_future(self._intake.chores.submit(chore))
