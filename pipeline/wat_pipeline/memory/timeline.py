"""Tells apart time that is remembered, time that was thinned out, and time that nobody watched."""

import bisect
from dataclasses import dataclass
from itertools import pairwise
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from wat_pipeline.memory.entries import Rows

Interval = tuple[float, float]
Kind = Literal["kept", "thinned", "gap"]

_MOST_INTERVALS = 500


@dataclass(frozen=True)
class Period:
    """kept: a frame in memory shows it. thinned: its frames were evicted. gap: no frames came."""

    kind: Kind
    start: float
    end: float


def add_interval(watched: list[Interval], start: float, end: float) -> None:
    """Merge an interval into a sorted list of disjoint ones."""
    first = bisect.bisect_left(watched, start, key=lambda interval: interval[1])
    last = bisect.bisect_right(watched, end, key=lambda interval: interval[0])
    if first < last:
        start, end = min(start, watched[first][0]), max(end, watched[last - 1][1])
    watched[first:last] = [(start, end)]
    if len(watched) > _MOST_INTERVALS:  # The oldest gap then reads as thinned, which claims nothing.
        watched[:2] = [(watched[0][0], watched[1][1])]


def periods(rows: Rows, watched: list[Interval]) -> list[Period]:
    """The stream's whole time, in order, with no overlaps."""
    kept = np.stack([rows["time"], rows["until"]], 1)
    seen = np.array(watched).reshape(-1, 2)
    edges = np.union1d(kept, seen)
    kinds = np.select([_covered(edges, kept), _covered(edges, seen)], ["kept", "thinned"], "gap").tolist()
    merged: list[Period] = []
    for kind, (start, end) in zip(kinds, pairwise(edges.tolist()), strict=False):
        if merged and merged[-1].kind == kind:
            start = merged.pop().start
        merged.append(Period(kind, start, end))
    return merged


def _covered(edges: NDArray[np.float64], intervals: NDArray[np.float64]) -> NDArray[np.bool_]:
    """For each edge, whether some interval holds the time just after it."""
    begun, ended = (np.searchsorted(np.sort(column), edges, "right") for column in intervals.T)
    return begun > ended
