"""Gives a live camera's frames their times on this machine's clock."""

import math
from collections import deque
from typing import Generic, TypeVar

Item = TypeVar("Item")

_MOST_HELD = 30
_LONGEST_BURST_S = 5.0
_LONGEST_STEP_S = 10.0  # A larger step in the camera's stamps is a new clock.


class WallClockSampler(Generic[Item]):
    """Picks one frame a second.

    A camera's stamps drift and restart, and arrival times are late in a burst. But a frame after which the
    reader had to wait was fresh when it arrived. So frames are held until such a wait, and then dated backwards
    from that frame by their stamps.
    """

    def __init__(self) -> None:
        self._held: deque[tuple[float, Item]] = deque(maxlen=_MOST_HELD)
        self._stamp: float | None = None
        self._played_s = 0.0
        self._first_arrival = self._last_arrival = self._due = -math.inf

    def add(self, item: Item, stamp: float | None, arrival: float) -> list[tuple[float, Item]]:
        """Take the next frame, and return the (time, frame) pairs that are now settled."""
        step = 0.0 if stamp is None or self._stamp is None else stamp - self._stamp
        step = step if 0 <= step <= _LONGEST_STEP_S else 0.0
        had_to_wait = not 0 <= arrival - self._last_arrival < step / 2
        settled = self.flush() if had_to_wait or arrival - self._first_arrival > _LONGEST_BURST_S else []
        self._stamp, self._last_arrival = stamp, arrival
        self._played_s += step
        if not self._held:
            self._first_arrival = arrival
        if not self._held or self._played_s - self._held[-1][0] >= 0.999:
            self._held.append((self._played_s, item))
        return settled

    def flush(self) -> list[tuple[float, Item]]:
        """Settle the frames that are held, as when the camera stops."""
        if self._due > self._last_arrival + _LONGEST_STEP_S:  # This machine's clock was set back.
            self._due = -math.inf
        settled = []
        for played_s, item in self._held:
            time = self._last_arrival - (self._played_s - played_s)
            # Some slack, or jitter would cost a one-frame-a-second camera every other frame.
            if time >= self._due - 0.25:
                self._due = max(self._due, time - 0.25) + 1
                settled.append((time, item))
        self._held.clear()
        return settled
