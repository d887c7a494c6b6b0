"""Forgetting, expiry and holds. Each changes a keeper, and is on disk when it returns."""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from wat_pipeline.errors import ConflictError, LimitError, NotFoundError
from wat_pipeline.memory.holds import Hold, Holds
from wat_pipeline.settings import Settings
from wat_pipeline.storage.format import StreamState
from wat_pipeline.watching.keeper import Keeper

MAX_HOLDS = 100


def forget(keeper: Keeper, since: float, until: float) -> int:
    """Erase the pictures taken in the window, evicted ones too, and return how many memory held."""
    refuse_if_held_within(keeper, since, until)
    holds, inside = keeper.state.holds, _taken_within(keeper, since, until)
    keeper.memory.entries.remove(inside)
    # An earlier picture must not speak for the window either, unless a hold keeps it.
    rows = keeper.memory.entries.rows
    reaching = (rows["time"] < since) & (rows["until"] >= since) & ~holds.wanted(rows)
    rows["until"][reaching] = math.nextafter(since, 0)
    keeper.archive.purge(keeper.memory.entries, since, until)
    keeper.save()
    return int(inside.sum())


def expire(keeper: Keeper, before: float, on_erased: Callable[[bytes], None] | None = None) -> None:
    """Erase the pictures taken before then that no hold protects."""
    entries = keeper.memory.entries
    expired = (entries.rows["time"] < before) & ~keeper.state.holds.protected(entries.rows)
    if expired.any():
        if on_erased:
            for entry_id in entries.rows["id"][expired].tolist():
                on_erased(*keeper.archive.jpegs([entry_id]))
        entries.remove(expired)
    if keeper.archive.purge(entries, -math.inf, before) or expired.any():
        keeper.save()


def hold_quota(settings: Settings, keeper: Keeper) -> int:
    is_stated = "hold_quota" in settings.model_fields_set  # A default takes no protection away.
    return settings.hold_quota if is_stated else keeper.state.holds.quota_bytes or settings.hold_quota


def set_limits(disk_budget: int | None, hold_quota: int, keeper: Keeper) -> None:
    """Store the limits with the stream, so that every program that opens it obeys them."""
    if (keeper.state.disk_budget, keeper.state.holds.quota_bytes) != (disk_budget, hold_quota):
        keeper.state.holds.quota_bytes = hold_quota
        keeper.set_budget(disk_budget)
        keeper.save()


def refuse_if_held(state: StreamState) -> None:
    if holds := state.holds.windows:
        raise ConflictError(f"The hold {holds[0].id} protects part of {state.stream!r}. Release it first.")


def refuse_if_held_within(keeper: Keeper, since: float, until: float) -> None:
    rows = keeper.memory.entries.rows[_taken_within(keeper, since, until)]
    for hold in keeper.state.holds.windows:
        if (hold.since <= until and hold.until >= since) or Holds(windows=[hold]).wanted(rows).any():
            raise ConflictError(f"The hold {hold.id} protects part of that window. Release it first.")


def add_hold(keeper: Keeper, hold: Hold) -> None:
    holds, rows = keeper.state.holds, keeper.memory.entries.rows
    if len(holds.windows) >= MAX_HOLDS:
        raise LimitError(f"The stream has {MAX_HOLDS} holds, which is the limit. Release one first.")
    needed = int(rows["size"].sum(where=Holds(windows=[*holds.windows, hold]).wanted(rows)))
    if needed > holds.quota_bytes:
        raise LimitError(
            f"The stream's holds would take {needed:,} bytes, but hold_quota is {holds.quota_bytes:,}. "
            "Hold less, release a hold, or export the window instead."
        )
    holds.windows.append(hold)
    keeper.save()


def release_hold(keeper: Keeper, hold_id: str) -> None:
    holds = keeper.state.holds
    if hold_id not in (hold.id for hold in holds.windows):
        raise NotFoundError(f"The stream has no hold {hold_id[:40]!r}.")
    holds.windows = [hold for hold in holds.windows if hold.id != hold_id]
    keeper.memory.shrink()
    keeper.save()


def _taken_within(keeper: Keeper, since: float, until: float) -> NDArray[np.bool_]:
    times = keeper.memory.entries.rows["time"]
    return (times >= since) & (times <= until)
