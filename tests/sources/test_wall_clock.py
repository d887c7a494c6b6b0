import random
from itertools import pairwise

import pytest

from wat_pipeline.sources.wall_clock import WallClockSampler


def steady(rate, stamped_rate=None, seconds=120):
    """(when it was taken, its stamp, when it arrived) for each frame."""
    jitter = random.Random(0)
    return [(n / rate, n / (stamped_rate or rate), n / rate + jitter.uniform(0, 0.01)) for n in range(rate * seconds)]


def held_back(frames, release):
    """Each frame arrives no sooner than `release` of its capture time, and takes 1 ms to decode."""
    arrival, late = 0, []
    for taken, stamp, _ in frames:
        arrival = max(arrival + 0.001, release(taken))
        late.append((taken, stamp, arrival))
    return late


CAMERAS = {
    "steady": steady(25),
    "one a second": steady(1),
    "stamps 25, delivers 21": steady(21, 25),
    "stamps 25, delivers 5": steady(5, 25),
    "stamps 25, delivers 30": steady(30, 25),
    "no stamps": [(taken, None, arrival) for taken, _, arrival in steady(10)],
    "stamps restart": [(taken, stamp % 17, arrival) for taken, stamp, arrival in steady(25)],
    "one stamp a year ahead": [(t, s + 3e7 * (n == 500), a) for n, (t, s, a) in enumerate(steady(25))],
    "starts with five buffered seconds": held_back(steady(25), lambda taken: max(taken, 5)),
    "stalls for five seconds": held_back(steady(25), lambda taken: 45 if 40 < taken < 45 else taken),
    "six-second segments": held_back(steady(25), lambda taken: (taken // 6 + 1) * 6),
}


@pytest.mark.parametrize("camera", CAMERAS)
def test_one_frame_a_second_at_the_time_it_was_taken(camera):
    sampler = WallClockSampler()
    samples = [sample for taken, stamp, arrival in CAMERAS[camera] for sample in sampler.add(taken, stamp, arrival)]
    samples += sampler.flush()
    assert len(samples) == pytest.approx(120, abs=2)
    assert max(abs(time - taken) for time, taken in samples) < 0.5
    assert all(0 < later - earlier < 2.1 for (earlier, _), (later, _) in pairwise(samples))


def test_a_clock_that_is_set_back_blocks_nothing():
    sampler = WallClockSampler()
    samples = [sample for n in range(40) for sample in sampler.add(n, n, 5000 + n - 3600 * (n >= 20))]
    assert [n for _, n in samples] == list(range(39))
