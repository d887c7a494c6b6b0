"""The gateway's engine on one machine."""

import asyncio
import threading
import time
from collections.abc import AsyncGenerator, AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from functools import partial
from typing import TypeVar

import torch

from wat_pipeline.errors import NotFoundError, StorageError
from wat_pipeline.memory.holds import Hold
from wat_pipeline.results import Frame
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.times import Window
from wat_pipeline.watcher import Watcher
from wat_pipeline.watching import exports, retention
from wat_pipeline.watching.describers import warm_up
from wat_pipeline.watching.keeper import Keeper
from wat_protos.v1 import wat_pb2 as pb
from wat_services.camera import Camera, source_of
from wat_services.expiry import ExpirySchedule
from wat_services.gateway.catalog import Catalog
from wat_services.local.answers import Answers
from wat_services.local.inbox import Delivery
from wat_services.local.intake import Intake
from wat_services.local.lane import Lane
from wat_services.local.scheduler import Scheduler
from wat_services.metrics import observe
from wat_services.stream_config import StreamConfig
from wat_services.stream_status import memory_status, period_message, state_of

Result = TypeVar("Result")


class LocalEngine:
    def __init__(self, watcher: Watcher) -> None:
        self._watcher = watcher
        self._scheduler = Scheduler()
        # A question waits for the batch under way, and on a CPU a larger one is no faster.
        batch_size = 4 if watcher.models.hardware.device.type == "cpu" else 64
        self._intake = Intake(watcher.describer, batch_size, self._scheduler.wake)
        self._catalog = Catalog()
        self._cameras: dict[str, Camera] = {}
        self._answers = Answers(watcher, self._scheduler)
        self.ask, self.search = self._answers.ask, self._answers.search

    @asynccontextmanager
    async def running(self) -> AsyncIterator[None]:
        worker = threading.Thread(target=self._scheduler.run, args=[self._intake.step], name="models", daemon=True)
        worker.start()
        await self._chore(partial(warm_up, self._watcher.describer))
        # This affects every thread but the worker, which has its team already. With several teams, OpenMP
        # stops spinning between operations, and generation takes half as long again.
        torch.set_num_threads(1)
        self._answers.start_loading()
        observe(
            lambda: {name: self._status(name) for name in self._catalog.streams},
            lambda: self._watcher.models.feature_cache.lookups,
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
        delivery = Delivery(pictures)
        self._lane(stream).inbox.deliveries.append(delivery)
        self._lane(stream)  # If it was closed meanwhile, nobody would answer.
        self._scheduler.wake()
        return await asyncio.wrap_future(delivery.stored)

    async def frame(self, stream: str, time: float | None) -> Frame:
        return await self._read(stream, partial(exports.frame_at, time))

    async def export(self, stream: str, window: Window) -> AsyncGenerator[Frame | pb.Period]:
        export = exports.Export(window)
        while frames := await self._read(stream, export.next_frames):
            for frame in frames:
                yield frame
        for period in await self._read(stream, export.periods):
            yield period_message(period)

    async def statuses(self, streams: Sequence[str]) -> list[pb.Status]:
        return await asyncio.to_thread(lambda: [self._status(stream) for stream in streams])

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

    async def copies_expire_at(self) -> None:
        return None

    async def add_hold(self, stream: str, hold: pb.Hold) -> None:
        wanted = Hold.model_validate(hold, from_attributes=True)
        await self._change(stream, lambda keeper: retention.add_hold(keeper, wanted))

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
                with lane.contained():
                    lane.change(partial(self._limit, config))
            self._connect(lane, None if name in catalog.paused else config)

    def _limit(self, config: StreamConfig, keeper: Keeper) -> None:
        retention.set_limits(config.disk_budget, retention.hold_quota(self._watcher.settings, keeper), keeper)

    def _connect(self, lane: Lane, config: StreamConfig | None) -> None:
        """Leave the stream with the camera that `config` names, or with none."""
        name, wanted = lane.inbox.stream, source_of(config)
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
            inbox, paused = lane.inbox, stream in self._catalog.paused
            state = state_of(inbox.last_arrival, problem, 0 if camera else patience_s, paused=paused)
            status.MergeFrom(
                pb.Status(state=state, problem=problem, last_frame_time=inbox.last_frame_time, lag=inbox.lag_s)
            )
        return status

    async def _expire_for_ever(self) -> None:
        schedule = ExpirySchedule(self._watcher.settings.max_age)
        while True:
            for name, before in schedule.due(self._catalog.streams.values(), time.time()).items():
                await self._chore(partial(self._expire, name, before))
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
