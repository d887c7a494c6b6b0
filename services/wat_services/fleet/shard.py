"""One shard of the fleet's index. It holds nothing of its own, and is rebuilt from what the keepers have loaded."""

import asyncio
from collections import defaultdict
from collections.abc import Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wat_pipeline.errors import WatError
from wat_pipeline.retrieval.index import FrameIndex
from wat_pipeline.times import Window
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.fleet.directory import Directory
from wat_services.fleet.keepers import Keepers

_FOLLOW_S, _CATCH_UP_S = 1.0, 5.0


@dataclass
class _Following:
    cursor: str = ""
    streams: set[str] = field(default_factory=set)
    unreadable: list[str] = field(default_factory=list)
    lock: asyncio.Lock = field(default_factory=asyncio.Lock)


class Shard:
    """It has the partitions whose number leaves this remainder."""

    def __init__(self, directory: Directory, index: FrameIndex, descriptor: str, number: int, shards: int) -> None:
        self._directory, self._keepers = directory, Keepers(directory)
        self._index, self._indexer = index, ThreadPoolExecutor(1, "index")
        self._descriptor, self._number, self._shards = descriptor, number, shards
        self._following: defaultdict[int, _Following] = defaultdict(_Following)
        self._pulls: set[asyncio.Task[bool]] = set()

    async def follow(self) -> None:
        """For ever."""
        while True:
            with suppress(WatError):
                homes = set(self._directory.homes.get().partitions.values())
                await asyncio.gather(*(self._pull(home) for home in homes if home % self._shards == self._number))
            await asyncio.sleep(_FOLLOW_S)

    async def search(
        self, vector: NDArray[np.float32], limit: int, streams: dict[int, Sequence[str]], window: Window
    ) -> tuple[list[tuple[str, int, float]], list[str]]:
        """The likeliest entries of these partitions' streams, and the streams that are not up to date here."""
        pulls = {home: asyncio.create_task(self._pull(home)) for home in streams}
        for pull in pulls.values():  # One that takes too long carries on.
            self._pulls.add(pull)
            pull.add_done_callback(self._pulls.discard)
        done, _ = await asyncio.wait(pulls.values(), timeout=_CATCH_UP_S)
        searched, missing = set[str](), list[str]()
        for home, names in streams.items():
            left_out = set(self._following[home].unreadable if pulls[home] in done and pulls[home].result() else names)
            searched |= set(names) - left_out
            missing += [name for name in names if name in left_out]
        hits = await asyncio.wrap_future(self._indexer.submit(self._index.search, vector, limit, searched, window))
        return hits, missing

    async def _pull(self, partition: int) -> bool:
        """Whether the partition is now up to date."""
        following = self._following[partition]
        async with following.lock:
            with suppress(WatError):
                while True:
                    request = wire.GetChangesRequest(
                        partition=partition, cursor=following.cursor, descriptor=self._descriptor
                    )
                    response = await self._keepers.call(partition, request, patience_s=1)
                    await asyncio.wrap_future(self._indexer.submit(self._apply, following, response))
                    if not response.more:
                        return True
            return False

    def _apply(self, following: _Following, response: wire.GetChangesResponse) -> None:
        if response.from_nothing:
            self._drop(following.streams)
            following.streams.clear()
        for change in response.changes:
            following.streams.add(stream := change.stream)
            self._drop([stream] if change.from_nothing else [])
            self._index.remove(stream, _ids(change.removed_ids))
            self._index.respan(stream, _ids(change.respanned_ids), _spans(change.respanned_spans))
            if len(ids := _ids(change.added_ids)):
                vectors = np.frombuffer(change.added_descriptors, "<f2").reshape(len(ids), -1)
                self._index.add(stream, ids, _spans(change.added_spans), vectors)
        following.cursor, following.unreadable = response.cursor, list(response.unreadable_streams)

    def _drop(self, streams: Collection[str]) -> None:
        for stream in streams:
            self._index.drop(stream)


def _ids(data: bytes) -> NDArray[np.int64]:
    return np.frombuffer(data, "<i8")


def _spans(data: bytes) -> NDArray[np.float64]:
    return np.frombuffer(data, "<f8").reshape(-1, 2)
