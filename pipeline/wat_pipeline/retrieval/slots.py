"""Where the index keeps its entries: columns whose rows are used again after an eviction."""

from collections.abc import Collection
from dataclasses import dataclass, field
from itertools import chain

import faiss
import numpy as np
from numpy.typing import NDArray

_SPARE = 4096  # Doubling would waste up to half of the RAM.


@dataclass(eq=False)
class _Stream:
    number: int
    slots: dict[int, int] = field(default_factory=dict)
    """By entry id."""


class Slots:
    """Each entry's stream, id, span and vector. The size is that of the most entries ever held at once."""

    def __init__(self) -> None:
        self._streams: dict[str, _Stream] = {}
        self._names: dict[int, str] = {}
        self._free_numbers: list[int] = []
        self._free: list[int] = []
        self._owners = np.empty(0, np.intp)
        self._ids = np.empty(0, np.int64)
        self._times, self._untils = np.empty(0), np.empty(0)
        self._vectors = np.empty((0, 0), np.float16)
        self._used = np.empty(0, np.bool_)

    def __len__(self) -> int:
        return self.size - len(self._free)

    @property
    def size(self) -> int:
        return len(self._used)

    def add(
        self, stream: str, ids: NDArray[np.int64], spans: NDArray[np.float64], vectors: NDArray[np.float16]
    ) -> list[int]:
        if self.size and vectors.shape[1] != self._vectors.shape[1]:
            raise ValueError(f"{stream}'s vectors are {vectors.shape[1]} wide, not {self._vectors.shape[1]}.")
        if len(ids) > len(self._free):
            self._grow(len(ids) - len(self._free) + _SPARE, vectors.shape[1])
        owner = self._streams.get(stream) or self._open(stream)
        slots = [self._free.pop() for _ in ids]
        owner.slots.update(zip(ids.tolist(), slots, strict=True))
        rows = np.array(slots)
        self._owners[rows], self._ids[rows], self._vectors[rows], self._used[rows] = owner.number, ids, vectors, True
        self._times[rows], self._untils[rows] = spans.T
        return slots

    def respan(self, stream: str, ids: NDArray[np.int64], spans: NDArray[np.float64]) -> None:
        held = self._held(stream)
        for id, span in zip(ids.tolist(), spans.tolist(), strict=True):
            if (slot := held.get(id)) is not None:
                self._times[slot], self._untils[slot] = span

    def remove(self, stream: str, ids: Collection[int]) -> None:
        held = self._held(stream)
        slots = [held.pop(id) for id in ids if id in held]
        self._used[slots] = False
        self._free += slots
        if slots and not held:
            self._free_numbers.append(self._streams.pop(stream).number)

    def drop(self, stream: str) -> None:
        self.remove(stream, list(self._held(stream)))

    def count(self, streams: Collection[str]) -> int:
        return sum(len(self._held(stream)) for stream in streams)

    def listed(self, streams: Collection[str], window: tuple[float, float]) -> NDArray[np.int64]:
        """The matching slots, at a cost that follows the size of the streams."""
        slots = np.fromiter(chain.from_iterable(self._held(stream).values() for stream in streams), np.int64)
        return slots[(self._times[slots] <= window[1]) & (self._untils[slots] >= window[0])]

    def matching(self, streams: Collection[str] | None, window: tuple[float, float]) -> NDArray[np.bool_]:
        """Whether each slot matches."""
        matches = self._used.copy()
        if streams is not None:
            wanted = np.zeros(len(self._names), np.bool_)
            wanted[[self._streams[stream].number for stream in streams if stream in self._streams]] = True
            matches &= wanted.take(self._owners)
        if window[0] > -np.inf:
            matches &= self._untils >= window[0]
        if window[1] < np.inf:
            matches &= self._times <= window[1]
        return matches

    def vectors(self, slots: NDArray[np.int64]) -> NDArray[np.float32]:
        # FAISS widens several times faster than numpy.
        codec = faiss.ScalarQuantizer(self._vectors.shape[1], faiss.ScalarQuantizer.QT_fp16)
        vectors: NDArray[np.float32] = codec.decode(self._vectors.take(slots, 0).view(np.uint8))
        return vectors

    def entry(self, slot: int) -> tuple[str, int]:
        return self._names[self._owners[slot]], int(self._ids[slot])

    def _held(self, stream: str) -> dict[int, int]:
        return owner.slots if (owner := self._streams.get(stream)) else {}

    def _open(self, name: str) -> _Stream:
        number = self._free_numbers.pop() if self._free_numbers else len(self._names)
        self._names[number] = name
        return self._streams.setdefault(name, _Stream(number))

    def _grow(self, more: int, width: int) -> None:
        size = self.size + more
        self._free[:0] = reversed(range(self.size, size))
        # In place, so that gigabytes are not held twice. That is safe because no view of a column is ever kept.
        self._vectors.resize((size, width), refcheck=False)
        for column in (self._owners, self._ids, self._times, self._untils, self._used):
            column.resize(size, refcheck=False)
