"""What the gateway needs of an engine, wherever that runs. The gateway has checked every argument."""

from collections.abc import AsyncGenerator, Mapping, Sequence
from dataclasses import dataclass
from datetime import tzinfo
from typing import Protocol

from wat_pipeline.results import Frame, Hit
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import Window
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.catalog import Catalog


@dataclass(frozen=True)
class Cited:
    frames: list[Frame]
    as_of: float


@dataclass(frozen=True)
class Concluded:
    text: str
    choice: int | None


Step = Cited | str | Concluded


class Engine(Protocol):
    async def follow(self, catalog: Catalog) -> None:
        """Bring cameras and limits into line with the catalog."""

    def ask(self, stream: str, question: Question, window: Window, zone: tzinfo) -> AsyncGenerator[Step]:
        """The evidence, pieces of text, then the conclusion. Closing it stops the work."""

    async def search(
        self, phrase: str, streams: Sequence[str], limit: int, window: Window, *, with_jpegs: bool
    ) -> tuple[list[Hit], list[str]]:
        """The hits, and the streams that could not be searched."""

    async def add_frames(self, stream: str, pictures: Sequence[tuple[bytes, float]]) -> Mapping[int, str]:
        """Returns once their effect is stored, with the reason for each position that was rejected."""

    async def frame(self, stream: str, time: float | None) -> Frame: ...

    def export(self, stream: str, window: Window) -> AsyncGenerator[Frame | pb.Period]: ...

    async def statuses(self, streams: Sequence[str]) -> list[pb.Status]: ...

    async def forget(self, stream: str, window: Window) -> int: ...

    async def delete(self, stream: str) -> None: ...

    async def copies_expire_at(self) -> float | None:
        """When any other copies of the frames that have come so far will be gone, if the engine has any."""

    async def add_hold(self, stream: str, hold: pb.Hold) -> None: ...

    async def release_hold(self, stream: str, hold_id: str) -> None: ...
