from datetime import datetime
from zoneinfo import ZoneInfo

import pytest

from wat_pipeline import InputError
from wat_pipeline.times import format_time
from wat_services.cli.times import moment, position

OSLO = ZoneInfo("Europe/Oslo")
NOW = datetime.fromisoformat("2026-06-10T09:30:00+02:00").timestamp()


@pytest.mark.parametrize(("text", "seconds"), [("123", 123), ("2:03", 123), ("1:02:03.5", 3723.5), ("90s", 90)])
def test_positions(text, seconds):
    assert position(text) == seconds


@pytest.mark.parametrize("text", ["", "-1", "nan", "1:5", "1:75", "1:75:00", "1,5", "2 min"])
def test_bad_positions(text):
    with pytest.raises(InputError, match="not a time"):
        position(text)


@pytest.mark.parametrize(
    ("text", "meant"),
    [
        ("now", "2026-06-10T09:30+02:00"),
        ("10m", "2026-06-10T09:20+02:00"),
        ("1.5h ago", "2026-06-10T08:00+02:00"),
        ("+1h", "2026-06-10T10:30+02:00"),
        ("2026-10-25 02:30:00 CET", "2026-10-25T02:30+01:00"),
        ("2026-10-25 02:30:00 UTC", "2026-10-25T02:30Z"),
        ("9:05", "2026-06-10T09:05+02:00"),
        ("23:15:30", "2026-06-09T23:15:30+02:00"),
        ("2026-01-05 14:05", "2026-01-05T14:05+01:00"),
        ("2026-01-05", "2026-01-05T00:00+01:00"),
        ("2026-10-25T02:30Z", "2026-10-25T02:30Z"),
        ("1700000000", "2023-11-14T22:13:20Z"),
    ],
)
def test_moments(text, meant):
    assert moment(text, lambda: OSLO, NOW) == datetime.fromisoformat(meant).timestamp()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2026-10-25T02:30", "clocks change"),
        ("2026-03-29T02:30", "clocks change"),
        ("2026-01-05 14:05 PST", "not a time in"),
        ("25:00", "not a"),
        ("10", "not a"),
    ],
)
def test_doubtful_moments(text, message):
    with pytest.raises(InputError, match=message):
        moment(text, lambda: OSLO, NOW)


def test_a_printed_time_selects_its_frame():
    since, until = (moment(format_time(NOW + 0.154, OSLO), lambda: OSLO, is_end=is_end) for is_end in (False, True))
    assert since <= NOW + 0.154 <= until < NOW + 1
