"""Eviction rules. A rule reads the entries, returns the ones to drop, and changes nothing."""

import math
import pkgutil
from collections.abc import Callable, Sequence
from typing import cast

import torch
from torch import Tensor

from wat_pipeline.errors import InputError

EvictionRule = Callable[[Tensor, Tensor, int], Sequence[int]]
"""(descriptors [N, d], spans [N, 2] in seconds, most) -> 1 to `most` row numbers. Rows are oldest first."""

_DAY_S = 86_400.0
_PROTECTED = 16
_REACH = 16  # An entry this many even spacings from any other is worth as much as a picture unlike any other.
_OTHER_VISIT = 0.02  # The most that time adds to unlikeness: about what one second of movement does.
_STAND_INS = 16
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
        _losses(descriptors, spans, reach, first, min(first + _BLOCK, stop)) for first in range(start, stop, _BLOCK)
    ]
    losses, nearest = (torch.cat(parts) for parts in zip(*blocks, strict=True))

    cheapest = losses.argsort(stable=True)[: 2 * most]
    victims: dict[int, None] = {}
    relied_on: set[int] = set()
    for row, stand_ins in zip((cheapest + start).tolist(), nearest[cheapest].tolist(), strict=True):
        stand_ins += [row - 1, row + 1]  # These cover its time.
        if row not in relied_on and victims.keys().isdisjoint(stand_ins):
            victims[row] = None
            relied_on.update(stand_ins)
    return list(victims)[:most]


def _losses(descriptors: Tensor, spans: Tensor, reach: Tensor, start: int, stop: int) -> tuple[Tensor, Tensor]:
    """For rows start to stop: what evicting each would lose, and the two rows that best stand in for it."""
    first = max(0, start - _MARGIN)
    around, own = slice(first, stop + _MARGIN), slice(start, stop)
    # The farthest that any moment of a row's span lies from its neighbour's span: a long quiet night counts.
    apart = torch.maximum(spans[around, 0] - spans[own, :1], spans[own, 1:] - spans[around, 1])
    holes = (apart.clamp(min=0) / reach[own, None]).float() ** 2
    distances = 1 - descriptors[own].float() @ descriptors[around].float().T + holes.clamp(max=_OTHER_VISIT)
    for matrix in (holes, distances):
        matrix.diagonal(start - first).fill_(math.inf)
    nearest, rows = distances.topk(min(_STAND_INS, distances.shape[1] - 1), largest=False)
    # Farther stand-ins count too, less and less. So a rare sight keeps several frames, and its return visits.
    weights = 1 / torch.arange(1, nearest.shape[1] + 1, device=nearest.device)
    return nearest @ weights / weights.sum() + holes.amin(1), rows[:, :2] + first


_RULES: dict[str, EvictionRule] = {"nearest": nearest_duplicates, "mean": most_typical}


def eviction_rule(name: str) -> EvictionRule:
    """A built-in rule, or anyone's, named as `package.module:function`."""
    try:
        rule = _RULES.get(name) or pkgutil.resolve_name(name)
        if not callable(rule):
            raise ValueError("it is not a function")
        return cast(EvictionRule, rule)
    except (ImportError, AttributeError, ValueError) as error:
        raise InputError(
            f"The eviction rule {name!r} is not {', '.join(_RULES)} or an importable module:function ({error})."
        ) from None
