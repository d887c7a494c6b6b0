"""Times as users type them: a position in a file, or a moment in a live stream."""

import re
import time
from datetime import datetime, timedelta, tzinfo

from wat_pipeline.errors import InputError
from wat_pipeline.validation import seconds_in

_POSITION = re.compile(r"(?:(?:(\d+):(?=[0-5]?\d:))?(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:\.\d*)?|\.\d+) ?s?")
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_UNIX_TIME = re.compile(r"\d{9,}(\.\d*)?")


def position(text: str) -> float:
    """Seconds from 123, 123.5, 2:03 or 1:02:03."""
    if not (match := _POSITION.fullmatch(text.strip())):
        raise InputError(f"{text!r} is not a time such as 123, 2:03 or 1:02:03.")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def moment(text: str, zone: tzinfo, now: float | None = None) -> float:
    """Unix time from "now", 10m (ago), 14:05 (the last one), an ISO date and time, or Unix time itself."""
    text, now = text.strip(), time.time() if now is None else now
    if text == "now":
        return now
    if (age := seconds_in(text.removesuffix(" ago"))) is not None:
        return now - age
    if _UNIX_TIME.fullmatch(text):
        return float(text)
    try:
        if match := _TIME_OF_DAY.fullmatch(text):
            present = datetime.fromtimestamp(now, zone)
            hour, minute, second = (int(part or 0) for part in match.groups())
            stated = present.replace(hour=hour, minute=minute, second=second, microsecond=0, tzinfo=None)
            stated -= timedelta(days=stated > present.replace(tzinfo=None))
        else:
            stated = datetime.fromisoformat(text)
    except ValueError:
        raise InputError(f"{text!r} is not a time such as now, 10m, 14:05 or 2027-01-02T14:05.") from None
    if stated.tzinfo:
        return stated.timestamp()
    earlier, later = (stated.replace(tzinfo=zone, fold=fold) for fold in (0, 1))
    if earlier.utcoffset() != later.utcoffset():
        raise InputError(
            f"{text!r} comes twice or not at all in {zone}, because the clocks change. "
            f"Give its offset: {earlier.isoformat()} or {later.isoformat()}."
        )
    return earlier.timestamp()
