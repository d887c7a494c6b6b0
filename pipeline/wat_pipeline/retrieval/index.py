"""An index of the frames of many streams: a scan of small sketches, then exact scores for the best of them."""

import math
from collections.abc import Collection, Iterator

import faiss
import numpy as np
from numpy.typing import NDArray

from wat_pipeline.retrieval.sketches import SAMPLE, Sketches
from wat_pipeline.retrieval.slots import Slots

_EXACT_UP_TO = 8192  # Scoring this many costs about as much as a scan of a million sketches.
_SHORTLIST_PER_ROOT, _SHORTLIST_PER_HIT = 4, 10  # For the best ten of a million, 4,100.
_BATCH = 256  # Vectors that stay in the CPU's cache.
_SURPRISE_TO_RELEARN = 1.0  # For each entry held.
_REDRAWN_PER_ADDED, _MOST_REDRAWN = 16, 32_768


class FrameIndex:
    """Finds the entries nearest to a query, by stream and time. One thread at a time may call it.

    Text lies far from every picture, and the frame that it seeks is often unlike its neighbours, so no cluster or
    graph is trusted to skip entries. Scores are always exact, and so is the ranking when few entries match.
    """

    def __init__(self, *, gpu: bool = False) -> None:
        self._gpu = faiss.StandardGpuResources() if gpu and faiss.get_num_gpus() else None
        self._slots = Slots()
        self._unsketched: set[int] = set()
        self._sketches: Sketches | None = None
        self._successor: Sketches | None = None
        self._redrawn = 0

    def __len__(self) -> int:
        return len(self._slots)

    def add(
        self, stream: str, ids: NDArray[np.int64], spans: NDArray[np.float64], vectors: NDArray[np.float16]
    ) -> None:
        """The ids must be new to the stream. Spans are rows of (time, until), and vectors have unit length."""
        if len(ids):
            self._unsketched.update(self._slots.add(stream, ids, spans, vectors))
        if len(self._unsketched) >= _BATCH and len(self) > SAMPLE:
            self._sketch()

    def respan(self, stream: str, ids: NDArray[np.int64], spans: NDArray[np.float64]) -> None:
        """Unknown ids are ignored."""
        self._slots.respan(stream, ids, spans)

    def remove(self, stream: str, ids: NDArray[np.int64]) -> None:
        """Unknown ids are ignored."""
        self._slots.remove(stream, ids.tolist())

    def drop(self, stream: str) -> None:
        self._slots.drop(stream)

    def search(
        self, query: NDArray[np.float32], limit: int, streams: Collection[str] | None, window: tuple[float, float]
    ) -> list[tuple[str, int, float]]:
        """(stream, id, score), best first, of the entries whose spans touch the window."""
        slots = self._candidates(query, limit, None if streams is None else set(streams), window)
        if not len(slots):
            return []
        scores, rows = self._best(query, min(limit, len(slots)), slots)
        return [(*self._slots.entry(slot), score) for slot, score in zip(slots[rows], scores.tolist(), strict=True)]

    def _candidates(
        self, query: NDArray[np.float32], limit: int, streams: set[str] | None, window: tuple[float, float]
    ) -> NDArray[np.int64]:
        if streams is not None and self._slots.count(streams) <= 4 * _EXACT_UP_TO:
            slots = self._slots.listed(streams, window)
            if len(slots) <= _EXACT_UP_TO:
                return slots
        matches = self._slots.matching(streams, window)
        count = np.count_nonzero(matches)
        if not self._sketches or count <= _EXACT_UP_TO:
            return np.flatnonzero(matches)
        unsketched = np.fromiter(self._unsketched, np.int64)
        unsketched = unsketched[matches[unsketched]]
        matches[unsketched] = False
        wanted = _SHORTLIST_PER_ROOT * math.isqrt(count) + _SHORTLIST_PER_HIT * limit
        return np.concatenate([self._sketches.shortlist(query, wanted, matches), unsketched])

    def _best(
        self, query: NDArray[np.float32], count: int, slots: NDArray[np.int64]
    ) -> tuple[NDArray[np.float32], NDArray[np.int64]]:
        if self._gpu:
            vectors = self._slots.vectors(slots)
            scores, rows = faiss.knn_gpu(self._gpu, query[None], vectors, count, metric=faiss.METRIC_INNER_PRODUCT)
            return scores[0], rows[0]
        scores = np.concatenate([np.vecdot(self._slots.vectors(batch), query) for batch in _batches(slots)])
        rows = np.argsort(-scores)[:count]
        return scores[rows], rows

    def _sketch(self) -> None:
        added = np.fromiter(self._unsketched, np.int64)
        self._unsketched.clear()
        self._sketches = self._sketches or self._learn()
        self._write(self._sketches, added)
        if not self._successor and self._sketches.surprise > _SURPRISE_TO_RELEARN * len(self):
            self._successor, self._redrawn = self._learn(), 0
        if self._successor:
            self._redraw(self._successor, added)

    def _redraw(self, successor: Sketches, added: NDArray[np.int64]) -> None:
        """Fill the next sketches a little at a time, while the old ones answer."""
        self._write(successor, added[added < self._redrawn])
        end = min(self._redrawn + min(_REDRAWN_PER_ADDED * len(added), _MOST_REDRAWN), self._slots.size)
        self._write(successor, np.arange(self._redrawn, end))
        self._redrawn = end
        if end == self._slots.size:
            successor.surprise = 0.0
            self._sketches, self._successor = successor, None

    def _learn(self) -> Sketches:
        used = np.flatnonzero(self._slots.matching(None, (-np.inf, np.inf)))
        return Sketches(self._slots.vectors(np.random.default_rng(0).choice(used, SAMPLE, replace=False)))

    def _write(self, sketches: Sketches, slots: NDArray[np.int64]) -> None:
        for batch in _batches(slots):
            sketches.write(batch, self._slots.vectors(batch))


def _batches(slots: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    return (slots[start : start + _BATCH] for start in range(0, len(slots), _BATCH))
