"""Divides a stream's disk budget, and chooses the segments to rewrite so that it holds."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate

_WASTE = 0.08  # Dropped entries may take this much room, relative to the live ones.
_MOST_SMALL_SEGMENTS = 16
_CHECKPOINT_ROOM = 1_000_000


@dataclass(frozen=True)
class Budget:
    total: int

    @property
    def segment_bytes(self) -> int:
        return min(4_000_000, self.total // 32)

    @property
    def live_bytes(self) -> int:
        """What entries may fill. The rest is for waste, and for new objects while the old ones still exist."""
        return int((self.total - 4 * self.segment_bytes - _CHECKPOINT_ROOM) / (1 + _WASTE))


@dataclass(frozen=True)
class Usage:
    live: int
    wasted: int
    condemned: bool
    """Whether it holds forgotten pictures, or another model's descriptors."""


def choose_rewrites(segments: Sequence[Usage], segment_bytes: int) -> list[int]:
    """The segments to merge into one next, by position. Empty when there is nothing to gain."""
    used = {at: segment for at, segment in enumerate(segments) if segment.live}
    small = [at for at, segment in used.items() if segment.live < segment_bytes / 2]
    if condemned := [at for at, segment in used.items() if segment.condemned]:
        queue = condemned
    elif sum(s.wasted for s in used.values()) > _WASTE * sum(s.live for s in used.values()):
        wasteful = [at for at, segment in used.items() if segment.wasted > _WASTE * segment.live]
        queue = sorted(wasteful, key=lambda at: used[at].live / used[at].wasted)
    elif len(small) >= _MOST_SMALL_SEGMENTS:
        queue = sorted(small, key=lambda at: used[at].live)
    else:
        return []
    totals = accumulate(used[at].live for at in queue)
    return [at for at, total in zip(queue, totals, strict=True) if total <= segment_bytes] or queue[:1]
