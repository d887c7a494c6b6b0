"""An index of the frames of many streams."""

from collections.abc import Collection

import numpy as np
from numpy.typing import NDArray


class FrameIndex:
    """Finds the entries nearest to a query, by stream and time. One thread at a time may call it."""

    def __init__(self, *, gpu: bool = False) -> None:
        self._streams: dict[str, dict[int, tuple[NDArray[np.float64], NDArray[np.float16]]]] = {}

    def __len__(self) -> int:
        return sum(map(len, self._streams.values()))

    def add(
        self, stream: str, ids: NDArray[np.int64], spans: NDArray[np.float64], vectors: NDArray[np.float16]
    ) -> None:
        held = self._streams.setdefault(stream, {})
        held.update(zip(ids.tolist(), zip(spans.copy(), vectors.copy(), strict=True), strict=True))

    def respan(self, stream: str, ids: NDArray[np.int64], spans: NDArray[np.float64]) -> None:
        held = self._streams.get(stream, {})
        for id, span in zip(ids.tolist(), spans, strict=True):
            if id in held:
                held[id][0][:] = span

    def remove(self, stream: str, ids: NDArray[np.int64]) -> None:
        for id in ids.tolist():
            self._streams.get(stream, {}).pop(id, None)

    def drop(self, stream: str) -> None:
        self._streams.pop(stream, None)

    def search(
        self,
        query: NDArray[np.float32],
        limit: int,
        streams: Collection[str] | None,
        window: tuple[float, float],
    ) -> list[tuple[str, int, float]]:
        hits = [
            (stream, id, float(vector @ query))
            for stream, held in self._streams.items()
            if streams is None or stream in streams
            for id, (span, vector) in held.items()
            if span[0] <= window[1] and span[1] >= window[0]
        ]
        return sorted(hits, key=lambda hit: -hit[2])[:limit]
