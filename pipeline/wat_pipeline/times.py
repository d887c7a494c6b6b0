"""Times are seconds: from the start of a file, or since 1970 (UTC) for a live stream."""

import math
from datetime import UTC, datetime, tzinfo

from wat_pipeline.errors import InputError

Window = tuple[float, float]
"""From and to, both included. An open end is infinite."""

_FIRST_UNIX_TIME = 1e8  # In 1973. No file is three years long.
_LAST_UNIX_TIME = 1e10  # In 2286. Larger values are milliseconds.


def check_time(seconds: float, what: str) -> float:
    if not 0 <= seconds < _LAST_UNIX_TIME:
        raise InputError(
            f"{what} must be seconds from 0 to {_LAST_UNIX_TIME:.0e} (not milliseconds), but is {seconds}."
        )
    return float(seconds)


def check_window(since: float | None, until: float | None) -> Window:
    start = -math.inf if since is None else check_time(since, "since")
    end = math.inf if until is None else check_time(until, "until")
    if start > end:
        raise InputError(f"The window starts at {format_time(start)}, after its end at {format_time(end)}.")
    return start, end


def format_time(seconds: float, zone: tzinfo = UTC) -> str:
    """2:03, 1:02:03, or 2027-01-02 14:05:03 UTC."""
    if seconds >= _FIRST_UNIX_TIME:
        return f"{datetime.fromtimestamp(seconds, zone):%Y-%m-%d %H:%M:%S %Z}"
    minutes, second = divmod(int(seconds), 60)
    hour, minute = divmod(minutes, 60)
    return f"{hour}:{minute:02}:{second:02}" if hour else f"{minute}:{second:02}"
