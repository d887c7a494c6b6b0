"""Times as users type them: a position in a file, or a moment in a live stream."""

import re
import time
from collections.abc import Callable
from datetime import UTC, datetime, timedelta, tzinfo

from wat_pipeline.errors import InputError
from wat_pipeline.validation import seconds_in

_POSITION = re.compile(r"(?:(?:(\d+):(?=[0-5]?\d:))?(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:\.\d*)?|\.\d+) ?s?")
_TIME_OF_DAY = re.compile(r"(\d\d?):(\d\d)(?::(\d\d))?")
_ZONE_NAME = re.compile(r" ([A-Z]{3,5})$")
_REST_OF_SECOND = 0.999999
_UNIX_TIME = re.compile(r"\d{9,}(\.\d*)?")


def position(text: str) -> float:
    """Seconds from 123, 123.5, 2:03 or 1:02:03."""
    if not (match := _POSITION.fullmatch(text.strip())):
        raise InputError(f"{text!r} is not a time such as 123, 2:03 or 1:02:03.")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def moment(text: str, zone: Callable[[], tzinfo], now: float | None = None, *, is_end: bool = False) -> float:
    """Unix time from "now", 10m (ago), +1h, 14:05 (the last one), an ISO date and time, or Unix time itself.

    `zone` is called only if it matters. An end takes in the whole of its second, as times are printed in seconds.
    """
    text, now = text.strip(), time.time() if now is None else now
    if text == "now":
        return now
    if (length := seconds_in(text.removeprefix("+").removesuffix(" ago"))) is not None:
        return now + length if text.startswith("+") else now - length
    if _UNIX_TIME.fullmatch(text):
        return float(text)
    stated = _on_the_clock(text, zone, now)
    return stated.timestamp() + (_REST_OF_SECOND if is_end and not stated.microsecond else 0)


def _on_the_clock(text: str, zone: Callable[[], tzinfo], now: float) -> datetime:
    clock, abbreviation = _ZONE_NAME.split(text)[0], "".join(_ZONE_NAME.findall(text))
    try:
        if match := _TIME_OF_DAY.fullmatch(clock):
            present = datetime.fromtimestamp(now, zone()).replace(tzinfo=None)
            hour, minute, second = (int(part or 0) for part in match.groups())
            stated = present.replace(hour=hour, minute=minute, second=second, microsecond=0)
            stated -= timedelta(days=stated > present)
        else:
            stated = datetime.fromisoformat(clock)
    except ValueError:
        raise InputError(f"{text!r} is not a time such as now, 10m, +1h, 14:05 or 2027-01-02T14:05.") from None
    if stated.tzinfo:
        return stated
    place = UTC if abbreviation == "UTC" else zone()
    readings = [stated.replace(tzinfo=place, fold=fold) for fold in (0, 1)]
    if not (readings := [reading for reading in readings if abbreviation in ("", reading.tzname())]):
        raise InputError(f"{text!r} is not a time in {place}. Give its offset, as in 2027-01-02T14:05+01:00.")
    if readings[0].utcoffset() != readings[-1].utcoffset():
        raise InputError(
            f"{text!r} comes twice or not at all in {place}, because the clocks change. "
            f"Give its offset: {readings[0].isoformat()} or {readings[-1].isoformat()}."
        )
    return readings[0]
