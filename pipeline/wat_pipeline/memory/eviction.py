"""Eviction rules. A rule reads the entries, returns the ones to drop, and changes nothing."""

import math
import pkgutil
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from wat_pipeline.errors import InputError

EvictionRule = Callable[[Tensor, Tensor, int], Sequence[int]]
"""(descriptors [N, d], spans [N, 2] in seconds, most) -> 1 to `most` row numbers. Rows are oldest first."""

_DAY_S = 86_400.0
_PROTECTED = 16
_REACH = 24  # Frames this many times the even spacing apart are as unlike as any two pictures.
_SECOND_WEIGHT = 0.5
_BLOCK, _MARGIN = 128, 64  # Rows compared at once, and the neighbours on each side that they meet.


def most_typical(descriptors: Tensor, spans: Tensor, most: int) -> list[int]:
    """The published rule: the entry with the highest mean similarity to all, sparing the newest tenth."""
    vectors = descriptors.float()
    # A row's mean over the N x N similarity matrix is its product with the mean descriptor.
    typicality = vectors @ vectors.mean(0)
    return [int(typicality[: len(vectors) - math.ceil(len(vectors) / 10)].argmax())]


def nearest_duplicates(descriptors: Tensor, spans: Tensor, most: int) -> list[int]:
    """The entries that others stand in for best, both in looks and in time."""
    count = len(spans)
    ages = spans[-1, 0] - spans[:, 0]
    # Beyond a day, the spacing that is good enough grows with age, so that history thins gradually.
    reach = _REACH / count * ages.clamp(min=max(min(float(ages[0]), _DAY_S), 1e-3))

    older = int((ages > _DAY_S).sum())
    start, stop = (0, older) if older > count / 2 else (older, count - min(_PROTECTED, count // 4) - 1)
    stop = max(stop, start + 1)
    blocks = [
        _stand_ins(descriptors, spans, reach, first, min(first + _BLOCK, stop)) for first in range(start, stop, _BLOCK)
    ]
    distances, stand_ins = (torch.cat(parts) for parts in zip(*blocks, strict=True))
    # Counting a second stand-in makes what was seen only twice, such as a return visit, worth keeping twice.
    losses = distances[:, 0] + _SECOND_WEIGHT * distances[:, -1]

    cheapest = losses.argsort(stable=True)[: 2 * most]
    victims: list[int] = []
    needed: set[int] = set()
    for row, others in zip((cheapest + start).tolist(), stand_ins[cheapest].tolist(), strict=True):
        if row not in needed and not any(other in victims for other in others):
            victims.append(row)
            needed.update(others)
    return victims[:most]


def _stand_ins(descriptors: Tensor, spans: Tensor, reach: Tensor, start: int, stop: int) -> tuple[Tensor, Tensor]:
    """For rows start to stop, the distances to their two nearest neighbours, and those neighbours' rows."""
    first = max(0, start - _MARGIN)
    around, own = slice(first, stop + _MARGIN), slice(start, stop)
    unlikeness = 1 - descriptors[own].float() @ descriptors[around].float().T
    # The farthest that any moment of a row's span lies from its neighbour's span: a long quiet night counts.
    apart = torch.maximum(spans[around, 0] - spans[own, :1], spans[own, 1:] - spans[around, 1])
    distances = unlikeness + (apart.clamp(min=0) / reach[own, None]).float() ** 2
    distances.diagonal(start - first).fill_(math.inf)
    nearest = distances.topk(min(2, distances.shape[1] - 1), largest=False)
    return nearest.values, nearest.indices + first


_RULES: dict[str, EvictionRule] = {"nearest": nearest_duplicates, "mean": most_typical}


def eviction_rule(name: str) -> EvictionRule:
    """A built-in rule, or anyone's, named as `package.module:function`."""
    try:
        return _RULES.get(name) or pkgutil.resolve_name(name)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The eviction rule {name!r} is not {', '.join(_RULES)} or an importable module:function ({error})."
        ) from None
