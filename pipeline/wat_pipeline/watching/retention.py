"""Forgetting, expiry and holds. Each changes a keeper, and is on disk when it returns."""

import math
import secrets
from collections.abc import Callable

from wat_pipeline.errors import ConflictError, LimitError, NotFoundError
from wat_pipeline.memory.holds import Hold, Holds
from wat_pipeline.settings import Settings
from wat_pipeline.watching.keeper import Keeper

MAX_HOLDS = 100


def forget(keeper: Keeper, since: float, until: float) -> int:
    """Erase the pictures taken in the window, evicted ones too, and return how many memory held."""
    rows = keeper.memory.entries.rows
    inside = (rows["time"] >= since) & (rows["time"] <= until)
    holds = keeper.state.holds
    for hold in holds.windows:
        if (hold.since <= until and hold.until >= since) or Holds(windows=[hold]).wanted(rows[inside]).any():
            raise ConflictError(f"The hold {hold.id} protects part of that window. Release it first.")
    keeper.memory.entries.remove(inside)
    # An earlier picture must not speak for the window either, unless a hold keeps it.
    rows = keeper.memory.entries.rows
    reaching = (rows["time"] < since) & (rows["until"] >= since) & ~holds.wanted(rows)
    rows["until"][reaching] = math.nextafter(since, 0)
    keeper.archive.purge(keeper.memory.entries, since, until)
    keeper.save()
    return int(inside.sum())


def expire(keeper: Keeper, before: float, on_erased: Callable[[bytes], None]) -> None:
    """Erase the pictures taken before then that no hold protects."""
    entries = keeper.memory.entries
    expired = (entries.rows["time"] < before) & ~keeper.state.holds.protected(entries.rows)
    if expired.any():
        for entry_id in entries.rows["id"][expired].tolist():
            on_erased(*keeper.archive.jpegs([entry_id]))
        entries.remove(expired)
    if keeper.archive.purge(entries, -math.inf, before) or expired.any():
        keeper.save()


def set_limits(disk_budget: int | None, settings: Settings, keeper: Keeper) -> None:
    """Store the limits with the stream, so that every program that opens it obeys them."""
    is_stated = "hold_quota" in settings.model_fields_set  # A default takes no protection away.
    hold_quota = settings.hold_quota if is_stated else keeper.state.holds.quota_bytes or settings.hold_quota
    if (keeper.state.disk_budget, keeper.state.holds.quota_bytes) != (disk_budget, hold_quota):
        keeper.state.holds.quota_bytes = hold_quota
        keeper.set_budget(disk_budget)
        keeper.save()


def add_hold(keeper: Keeper, since: float, until: float, reason: str) -> Hold:
    holds, rows = keeper.state.holds, keeper.memory.entries.rows
    if len(holds.windows) >= MAX_HOLDS:
        raise LimitError(f"The stream has {MAX_HOLDS} holds, which is the limit. Release one first.")
    hold = Hold(id=secrets.token_hex(4), since=since, until=until, reason=reason)
    needed = int(rows["size"].sum(where=Holds(windows=[*holds.windows, hold]).wanted(rows)))
    if needed > holds.quota_bytes:
        raise LimitError(
            f"The stream's holds would take {needed:,} bytes, but hold_quota is {holds.quota_bytes:,}. "
            "Hold less, release a hold, or export the window instead."
        )
    holds.windows.append(hold)
    keeper.save()
    return hold


def release_hold(keeper: Keeper, hold_id: str) -> None:
    holds = keeper.state.holds
    if hold_id not in (hold.id for hold in holds.windows):
        raise NotFoundError(f"The stream has no hold {hold_id[:40]!r}.")
    holds.windows = [hold for hold in holds.windows if hold.id != hold_id]
    keeper.memory.shrink()
    keeper.save()
