"""Times are seconds: from the start of a file, or since 1970 (UTC) for a live stream."""

import math
from datetime import UTC, datetime, tzinfo

from wat_pipeline.errors import InputError

Window = tuple[float, float]
"""From and to, both included. An open end is infinite."""

_FIRST_UNIX_TIME = 1e8  # In 1973. No file is three years long.
LAST_UNIX_TIME = 1e10  # In 2286. Larger values are milliseconds.
_FIRST_LIVE_TIME = 946_684_800  # The year 2000. An earlier stamp is a clock that was never set.
_MOST_AHEAD_S = 60


def check_time(seconds: float, what: str) -> float:
    if not 0 <= seconds < LAST_UNIX_TIME:
        raise InputError(f"{what} must be seconds from 0 to {LAST_UNIX_TIME:.0e} (not milliseconds), but is {seconds}.")
    return float(seconds)


def check_window(since: float | None, until: float | None) -> Window:
    start = -math.inf if since is None else check_time(since, "since")
    end = math.inf if until is None else check_time(until, "until")
    if start > end:
        raise InputError(f"The window starts at {format_time(start)}, after its end at {format_time(end)}.")
    return start, end


def mistimed(taken_at: float, arrived_at: float) -> str:
    """Why a live frame cannot have been taken then, if it cannot."""
    if _FIRST_LIVE_TIME <= taken_at <= arrived_at + _MOST_AHEAD_S:
        return ""
    return f"Its time, {taken_at}, is not Unix seconds from 2000 to a minute from now."


def format_time(seconds: float, zone: tzinfo = UTC) -> str:
    """2:03, 1:02:03, or 2027-01-02 14:05:03 UTC."""
    if seconds >= _FIRST_UNIX_TIME:
        return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S %Z}"
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
