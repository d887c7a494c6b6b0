from hypothesis import given
from hypothesis import strategies as st

import media
from wat_pipeline.memory.timeline import Period, add_interval

RED, GREEN = (media.jpeg(media.scene(colour)) for colour in (media.RED, media.GREEN))


def spans(frames):
    return [(frame.time, frame.until) for frame in frames]


@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 6))))
def test_watched_intervals_are_the_union_of_what_was_added(added):
    watched = []
    for start, length in added:
        add_interval(watched, start, start + length)
    halves = [half for start, end in watched for half in range(2 * start, 2 * end + 1)]
    assert halves == sorted({half for start, length in added for half in range(2 * start, 2 * (start + length) + 1)})


def test_the_record_of_gaps_is_bounded():
    watched = []
    for time in range(2000):
        add_interval(watched, time, time + 0.5)
    assert len(watched) == 500
    assert (watched[0][0], watched[-1]) == (0, (1999, 1999.5))


def test_quiet_thinned_and_unwatched_time_are_told_apart(open_watcher):
    watcher = open_watcher(capacity=3, eviction="wat_training.evaluation.baselines:oldest")
    watcher.add_frames("door", [*media.busy(range(5)), *((RED, time) for time in [*range(5, 20), *range(60, 70)])])
    assert watcher.timeline("door") == [
        Period("thinned", 0, 4),
        Period("kept", 4, 19),
        Period("gap", 19, 60),
        Period("kept", 60, 69),
    ]


def test_a_slow_camera_is_not_a_string_of_gaps(watcher):
    watcher.add_frames("door", [(RED, time) for time in range(0, 600, 30)])
    assert spans(watcher.frames("door")) == [(0, 570)]


def test_a_window_holds_what_stood_in_it_and_cuts_spans_to_fit(watcher):
    watcher.add_frames("door", [(RED if time < 10 else GREEN, time) for time in range(20)])
    assert spans(watcher.frames("door", since=4, until=12)) == [(4, 10), (10, 12)]
    assert spans(watcher.frames("door", since=10)) == [(10, 19)]
    assert spans(watcher.frames("door", since=19)) == [(19, 19)]
    assert spans(watcher.frames("door", until=9.5)) == [(0, 9.5)]
    assert watcher.frames("door", since=19.5) == []


def test_a_frame_from_another_year_blocks_nothing(watcher):
    frames = media.busy([100, 101, 100 + 365 * 86_400, 102, 0, 103])
    watcher.add_frames("door", frames)
    assert [frame.time for frame in watcher.frames("door")] == sorted(time for _, time in frames)
