"""What the gateway's services share: the settings, the catalog, the tokens and the engine."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager
from dataclasses import dataclass, field
from functools import cached_property
from zoneinfo import ZoneInfo

import tzlocal

from wat_pipeline.errors import LimitError
from wat_pipeline.results import Frame
from wat_pipeline.settings import Settings
from wat_pipeline.storage.documents import Document
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.catalog import Catalog
from wat_services.gateway.engine import Engine
from wat_services.gateway.tokens import Tokens
from wat_services.stream_config import StreamConfig

_MAX_WAITING_BYTES = 256 * 2**20


@dataclass
class Site:
    settings: Settings
    catalog: Document[Catalog]
    tokens: Tokens
    engine: Engine
    _changing: asyncio.Lock = field(default_factory=asyncio.Lock)
    _questions: int = 0
    _waiting_bytes: int = 0

    async def change(
        self, edit: Callable[[Catalog], object], first: Callable[[], Awaitable[None]] | None = None
    ) -> None:
        """Store a change and have the engine follow it. A caller that leaves cannot stop it halfway."""

        async def both() -> None:
            async with self._changing:
                if first:
                    await first()
                await self.engine.follow(await asyncio.to_thread(self.catalog.change, edit))

        await asyncio.shield(both())

    async def settled(self) -> None:
        """Wait until the engine has caught up with the catalog."""
        async with self._changing:
            pass

    async def add_frames(self, stream: str, pictures: Sequence[tuple[bytes, float]]) -> Mapping[int, str]:
        """They count against the limit until the engine is done with them, even if their caller leaves."""
        size = sum(len(data) + 100 for data, _ in pictures)
        if self._waiting_bytes + size > _MAX_WAITING_BYTES:
            raise LimitError(f"{_MAX_WAITING_BYTES:,} bytes of frames may wait, and as many do. Try again soon.")

        async def add() -> Mapping[int, str]:
            try:
                return await self.engine.add_frames(stream, pictures)
            finally:
                self._waiting_bytes -= size

        self._waiting_bytes += size
        return await asyncio.shield(add())

    @asynccontextmanager
    async def question(self) -> AsyncIterator[None]:
        """Take one of the places that questions and searches share."""
        if self._questions >= (most := self.settings.max_questions):
            raise LimitError(f"{most} questions are already waiting, which is max_questions. Try again soon.")
        self._questions += 1
        try:
            yield
        finally:
            self._questions -= 1

    def zone(self, stream: StreamConfig) -> ZoneInfo:
        return stream.time_zone or self._site_zone

    def cite(self, frame: Frame, stream: StreamConfig, *, with_jpeg: bool) -> pb.Frame:
        zone = self.zone(stream)
        return pb.Frame(
            stream=stream.name,
            time=frame.time,
            until=frame.until,
            jpeg=frame.jpeg if with_jpeg else b"",
            recorder_url=stream.recorder_link(frame.time, zone),
            time_zone=zone.key,
        )

    @cached_property
    def _site_zone(self) -> ZoneInfo:
        return self.settings.time_zone or ZoneInfo(tzlocal.get_localzone_name() or "UTC")
