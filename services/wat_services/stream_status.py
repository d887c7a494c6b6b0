"""A stream's status and timeline, as the API tells them."""

import time

import numpy as np

from wat_pipeline.memory.timeline import Period
from wat_pipeline.watching.keeper import Keeper
from wat_protos.v1 import wat_pb2 as pb

_SILENCE_S = 15.0
_DAY_S = 86_400


def state_of(
    last_arrival: float | None, problem: str, patience_s: float, *, paused: bool
) -> "pb.Status.State.ValueType":
    """`last_arrival` is by the monotonic clock."""
    if paused:
        return pb.Status.STATE_PAUSED
    if problem or (last_arrival and time.monotonic() - last_arrival > max(_SILENCE_S, patience_s)):
        return pb.Status.STATE_STALLED
    return pb.Status.STATE_LIVE if last_arrival else pb.Status.STATE_WAITING


def memory_status(keeper: Keeper) -> pb.Status:
    rows, state = keeper.memory.entries.rows, keeper.state
    watched, protected = np.array(state.watched).reshape(-1, 2), state.holds.protected(rows)

    def frames_per_hour(since: float) -> float:
        hours = np.diff(watched.clip(min=since)).sum() / 3600
        return float((rows["time"] >= since).sum() / hours) if hours else 0.0

    return pb.Status(
        last_frame_time=watched.max() if watched.size else None,
        counters=pb.Counters(**state.counters.model_dump()),
        frames=len(rows),
        bytes=int(rows["size"].sum()),
        oldest_frame_time=rows["time"][0] if len(rows) else None,
        recent_frames_per_hour=frames_per_hour(time.time() - _DAY_S),
        frames_per_hour=frames_per_hour(0),
        holds=[pb.Hold(**hold.model_dump()) for hold in state.holds.windows],
        held_bytes=int(rows["size"].sum(where=protected)),
        unprotected_frames=int((state.holds.wanted(rows) & ~protected).sum()),
    )


def period_message(period: Period) -> pb.Period:
    return pb.Period(kind=pb.Period.Kind.Value(f"KIND_{period.kind.upper()}"), start=period.start, end=period.end)
