"""The workers of one run. Without a process group, the team is this process alone."""

from collections.abc import Sequence
from typing import Any, TypeVar

import torch.distributed as dist
from torch import Tensor
from torch.distributed.functional_collectives import all_gather_single

Item = TypeVar("Item")


def size() -> int:
    return dist.get_world_size() if dist.is_initialized() else 1


def rank() -> int:
    return dist.get_rank() if dist.is_initialized() else 0


def share(items: Sequence[Item]) -> Sequence[Item]:
    """This worker's part."""
    return items[rank() :: size()]


def collect(items: list[Item]) -> list[Item]:
    """Every worker's items. It undoes `share`."""
    if size() == 1:
        return items
    parts: list[Any] = [None] * size()
    dist.all_gather_object(parts, items)
    return [part[at] for at in range(max(map(len, parts))) for part in parts if at < len(part)]


def gather(rows: Tensor) -> Tensor:
    """Every worker's rows, in order of rank. Gradients flow back to the worker that made each."""
    return all_gather_single(rows, 0, group) if (group := dist.group.WORLD) else rows


def average(tensor: Tensor) -> Tensor:
    """In place."""
    if size() > 1:
        dist.all_reduce(tensor)
    return tensor.div_(size())
