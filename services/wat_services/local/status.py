"""A stream's status, and the metrics that are drawn from it."""

import time
from collections.abc import Callable, Iterable, Mapping

import numpy as np
from cachetools import TTLCache, cached
from opentelemetry.metrics import Observation

from wat_pipeline.models.feature_cache import FeatureCache
from wat_pipeline.watching.keeper import Keeper
from wat_protos.v1 import wat_pb2 as pb
from wat_services.local.inbox import Inbox
from wat_services.telemetry import meter

_SILENCE_S = 15.0
_DAY_S = 86_400


def flow_status(inbox: Inbox, problem: str, patience_s: float, *, paused: bool) -> pb.Status:
    silent = inbox.last_arrival and time.monotonic() - inbox.last_arrival > max(_SILENCE_S, patience_s)
    if paused:
        state = pb.Status.STATE_PAUSED
    elif problem or silent:
        state = pb.Status.STATE_STALLED
    else:
        state = pb.Status.STATE_LIVE if inbox.last_arrival else pb.Status.STATE_WAITING
    return pb.Status(state=state, problem=problem, last_frame_time=inbox.last_frame_time, lag=inbox.lag_s)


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


def observe(statuses: Callable[[], Mapping[str, pb.Status]], cache: FeatureCache) -> None:
    """Register the metrics. They are worked out only when someone collects them."""
    recent = cached(TTLCache(1, ttl=0.5))(statuses)  # One collection reads each stream once.

    def each(measure: Callable[[pb.Status], float]) -> list[Callable[[object], Iterable[Observation]]]:
        return [lambda _: [Observation(measure(status), {"stream": name}) for name, status in recent().items()]]

    def by_reason(*reasons: str) -> list[Callable[[object], Iterable[Observation]]]:
        return [
            lambda _: [
                Observation(getattr(status.counters, reason), {"stream": name, "reason": reason})
                for name, status in recent().items()
                for reason in reasons
            ]
        ]

    def received(status: pb.Status) -> int:
        return sum(count for field, count in status.counters.ListFields() if field.name != "evicted")

    counter, gauge = meter.create_observable_counter, meter.create_observable_gauge
    counter("wat.frames.received", each(received), description="Frames that came in")
    counter("wat.frames.skipped", by_reason("repeated", "shed"), description="Sound frames that were not admitted")
    counter("wat.frames.rejected", by_reason("unreadable", "mistimed"), description="Frames that could not be used")
    counter("wat.frames.evicted", each(lambda status: status.counters.evicted), description="Dropped to make room")
    gauge("wat.memory", each(lambda status: status.bytes), "By", "The JPEGs in memory")
    gauge("wat.lag", each(lambda status: status.lag), "s", "How long frames wait to be watched")
    gauge("wat.stalled", each(lambda status: int(status.state == pb.Status.STATE_STALLED)), description="1 if stalled")
    counter(
        "wat.feature_cache.lookups",
        [lambda _: [Observation(cache.lookups[result], {"result": result}) for result in ("hit", "miss")]],
        description="Frames that questions needed, by whether their features were cached",
    )
