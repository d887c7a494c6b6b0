"""A search of the fleet: the shards name candidates, and their keepers rank those exactly."""

import asyncio
import heapq
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from wat_pipeline.errors import StorageError
from wat_pipeline.results import Hit
from wat_pipeline.thinking.question import MAX_HITS
from wat_pipeline.times import Window
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.fleet.dispatch import trace_carrier
from wat_services.fleet.handles import Handle, result_of
from wat_services.fleet.keepers import Keepers
from wat_services.statuses import UnavailableError

_SPARE = 4  # A trained fusion with each stream's short-term memory may reorder the candidates.
_SHARD_S, _KEEPER_S = 8.0, 3.0


def by_home(streams: Iterable[str], homes: Mapping[str, int]) -> dict[int, list[str]]:
    grouped = defaultdict(list)
    for stream in streams:
        grouped[homes[stream]].append(stream)
    return dict(grouped)


@dataclass(frozen=True)
class Search:
    vector: NDArray[np.float32]
    descriptor: str
    limit: int
    window: Window
    homes: Mapping[str, int]
    unsearched: list[str] = field(default_factory=list)

    async def nominate(
        self, vector: NDArray[np.float32], streams: Sequence[str], shards: Sequence[Handle]
    ) -> dict[str, list[int]]:
        """The ids worth ranking, by stream. One stream alone needs no index."""
        if len(streams) == 1:
            return {streams[0]: []}
        wanted, grouped = min(_SPARE * self.limit, MAX_HITS), by_home(streams, self.homes)

        async def ask(number: int) -> list[tuple[str, int, float]]:
            if not (its := {home: names for home, names in grouped.items() if home % len(shards) == number}):
                return []
            response = shards[number].search.remote(vector, wanted, its, self.window, trace_carrier())
            try:
                found, missing = await result_of("retriever", response, _SHARD_S)
            except UnavailableError:
                found, missing = [], [name for names in its.values() for name in names]
            self.unsearched.extend(missing)
            return list(found)

        found = [hit for hits in await asyncio.gather(*map(ask, range(len(shards)))) for hit in hits]
        candidates = defaultdict(list)
        for stream, entry_id, _ in heapq.nlargest(wanted, found, key=lambda hit: hit[2]):
            candidates[stream].append(entry_id)
        return candidates

    async def rank(self, candidates: Mapping[str, list[int]], keepers: Keepers, *, with_jpegs: bool) -> list[Hit]:
        """Only what memory holds now comes back, however far behind an index may be."""

        async def ask(home: int, names: list[str]) -> list[Hit]:
            request = wire.RankRequest(
                vector=self.vector.astype("<f4").tobytes(),
                candidates=[wire.Candidates(stream=name, ids=candidates[name]) for name in names],
                limit=self.limit,
                window=wire.Window(since=self.window[0], until=self.window[1]),
                with_jpegs=with_jpegs,
                descriptor=self.descriptor,
            )
            try:
                response = await keepers.call(home, request, _KEEPER_S)
            except (UnavailableError, StorageError):
                response = wire.RankResponse(unreadable_streams=names)
            self.unsearched.extend(response.unreadable_streams)
            ranked = zip(response.frames, response.scores, strict=True)
            return [Hit(frame.stream, frame.time, frame.until, frame.jpeg, score) for frame, score in ranked]

        found = await asyncio.gather(*(ask(*group) for group in by_home(candidates, self.homes).items()))
        return heapq.nlargest(self.limit, (hit for hits in found for hit in hits), key=lambda hit: hit.score)
