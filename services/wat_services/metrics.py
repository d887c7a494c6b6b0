"""The metrics that are drawn from the streams' statuses."""

from collections.abc import Callable, Iterable, Mapping

from cachetools import TTLCache, cached
from opentelemetry.metrics import Observation

from wat_protos.v1 import wat_pb2 as pb
from wat_services.telemetry import meter


def observe(statuses: Callable[[], Mapping[str, pb.Status]], lookups: Callable[[], Mapping[str, int]]) -> None:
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
        [
            lambda _: [
                Observation(count, {"result": result})
                for result, count in ({"hit": 0, "miss": 0} | dict(lookups())).items()
            ]
        ],
        description="Frames that questions needed, by whether their features were cached",
    )
