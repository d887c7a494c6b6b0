from fractions import Fraction
from itertools import pairwise

import pytest

from wat_pipeline.sources.clock import Clock


@pytest.mark.parametrize(
    ("start", "stamps", "expected"),
    [
        pytest.param(900, [900, 901, 902], [0, 1, 2], id="starts late"),
        pytest.param(None, [900, 901, 903], [0, 1, 3], id="no declared start"),
        pytest.param(0, [3, 4], [3, 4], id="audio starts first"),
        pytest.param(0, [-0.5, 0.5], [0, 0.5], id="before the start"),
        pytest.param(None, [None, None, None], [0, 1, 2], id="no stamps"),
        pytest.param(0, [0, 1, 40, 41], [0, 1, 40, 41], id="gap"),
        pytest.param(0, [0, 1, 5000, 5001], [0, 1, 2, 3], id="leap"),
        pytest.param(0, [0, 1, 2, 0, 1, 3], [0, 1, 2, 3, 4, 6], id="restart"),
        pytest.param(0, [0, 1, 30, 3, 4], [0, 1, 2, 3, 4], id="stray ahead"),
        pytest.param(50, [50, 51, 20, 53, 54], [0, 1, 2, 3, 4], id="stray behind"),
        pytest.param(0, [0, 1, 0.75, 2], [0, 1, 1, 2], id="jitter"),
    ],
)
def test_times(start, stamps, expected):
    clock = Clock(start, frame_seconds=Fraction(1), longest_gap_seconds=60)
    assert [clock.time(stamp, following) for stamp, following in pairwise([*stamps, None])] == expected
