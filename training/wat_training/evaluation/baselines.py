"""What the method is measured against: simpler ways to choose frames, and to evict them."""

from collections.abc import Callable, Sequence

from torch import Tensor

BlindChoice = Callable[[int, int], Sequence[int]]
"""(frames seen, frames allowed) -> the positions of those to read, chosen without looking at them."""

BLIND_CHOICES: dict[str, BlindChoice] = {
    "no frames": lambda seen, allowed: [],
    "last 4 frames": lambda seen, allowed: range(seen)[-4:],
    "evenly spaced frames": lambda seen, allowed: sorted({int((k + 0.5) * seen / allowed) for k in range(allowed)}),
}


def oldest(descriptors: Tensor, spans: Tensor, most: int) -> range:
    return range(most)


def most_crowded(descriptors: Tensor, spans: Tensor, most: int) -> list[int]:
    """Even spacing: the entries that leave the smallest holes, no two of them neighbours."""
    rows: set[int] = set()
    for row in ((spans[2:, 0] - spans[:-2, 0]).argsort(stable=True)[:most] + 1).tolist():
        if rows.isdisjoint((row - 1, row + 1)):
            rows.add(row)
    return sorted(rows)
