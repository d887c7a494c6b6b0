"""Turns the timestamps that a recorder wrote into seconds from the start."""

from fractions import Fraction

_JITTER_SECONDS = 1


class Clock:
    """Trusts timestamps, except where they are missing, stray, restart or leap too far ahead.

    Time counts from `start`, or else from the first frame. Fractions keep a frame that is due on a
    whole second from landing just before it.
    """

    def __init__(self, start: Fraction | None, frame_seconds: Fraction, longest_gap_seconds: float) -> None:
        self._origin = start
        self._frame_seconds = frame_seconds
        self._longest_gap_seconds = longest_gap_seconds
        self._latest = -frame_seconds

    def time(self, stamp: Fraction | None, next_stamp: Fraction | None) -> Fraction:
        """The time of each frame in turn, which never falls. `next_stamp` tells a stray from a jump."""
        expected = self._latest + self._frame_seconds
        if stamp is None or self._is_stray(stamp, next_stamp):
            self._latest = expected
        elif self._origin is not None and self._follows(stamp):
            self._latest = max(stamp - self._origin, self._latest, Fraction(0))
        else:
            self._origin, self._latest = stamp - expected, expected
        return self._latest

    def _follows(self, stamp: Fraction) -> bool:
        if self._origin is None:
            return False
        return -_JITTER_SECONDS < stamp - self._origin - self._latest <= self._longest_gap_seconds

    def _is_stray(self, stamp: Fraction, next_stamp: Fraction | None) -> bool:
        if next_stamp is None or not self._follows(next_stamp):
            return False
        return stamp > next_stamp + _JITTER_SECONDS or not self._follows(stamp)
