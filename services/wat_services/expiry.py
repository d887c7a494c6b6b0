"""When each stream's old frames are due to be erased."""

import math
from collections.abc import Iterable

from wat_services.stream_config import StreamConfig

_SLACK, _LONGEST_DELAY_S = 0.05, 600.0  # Expiring rewrites a segment, so it is done in bulk.


class ExpirySchedule:
    def __init__(self, usual_max_age: float | None) -> None:
        self._usual_max_age = usual_max_age
        self._done_at: dict[str, float] = {}

    def due(self, streams: Iterable[StreamConfig], now: float) -> dict[str, float]:
        """The streams whose turn it is, each with the time before which its frames must go."""
        ages = {stream.name: age for stream in streams if (age := stream.max_age or self._usual_max_age)}
        self._done_at = {name: self._done_at.get(name, -math.inf) for name in ages}
        due = [n for n, age in ages.items() if abs(now - self._done_at[n]) >= min(_SLACK * age, _LONGEST_DELAY_S)]
        self._done_at |= dict.fromkeys(due, now)
        return {name: now - ages[name] for name in due}
