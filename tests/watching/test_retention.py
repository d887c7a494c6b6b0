import pytest

import media
from wat_pipeline import ConflictError, LimitError
from wat_pipeline.memory.holds import Hold
from wat_pipeline.memory.timeline import Period
from wat_pipeline.settings import load_settings
from wat_pipeline.sources.pictures import open_still
from wat_pipeline.watching import retention

FRAMES = media.busy(range(40))


def times(watcher):
    return [frame.time for frame in watcher.frames("door")]


def on_disk(watcher):
    stored = b"".join(file.read_bytes() for file in watcher.folder("door").iterdir())
    return [time for picture, time in FRAMES if open_still(picture, "").jpeg() in stored]


def change(watcher, edit):
    with watcher.keepers.writing("door") as keeper:
        return edit(keeper)


def hold(watcher, since, until, quota=10**6):
    change(watcher, lambda keeper: retention.set_limits(None, load_settings(hold_quota=quota).hold_quota, keeper))
    held = Hold(id=f"{since}-{until}", since=since, until=until)
    change(watcher, lambda keeper: retention.add_hold(keeper, held))
    return held


def test_forgetting_erases_kept_and_evicted_pictures_alike(open_watcher):
    watcher = open_watcher(capacity=39, eviction="wat_training.evaluation.baselines:oldest")
    watcher.add_frames("door", FRAMES[:39])
    watcher.add_frames("door", FRAMES[39:])
    assert (times(watcher)[0], on_disk(watcher)[0]) == (1, 0)
    assert change(watcher, lambda keeper: retention.forget(keeper, 0, 0.5)) == 0
    assert change(watcher, lambda keeper: retention.forget(keeper, 20, 20)) == 1
    assert times(open_watcher()) == on_disk(watcher) == [*range(1, 20), *range(21, 40)]


def test_forgetting_the_present_leaves_no_thumbnail_and_blinds_nothing(watcher):
    still = FRAMES[0][0]
    watcher.add_frames("door", [(still, time) for time in range(5)])
    change(watcher, lambda keeper: retention.forget(keeper, 0, 4))
    assert sum(file.stat().st_size for file in watcher.folder("door").iterdir()) < 1000
    watcher.add_frame("door", still, 5)
    assert times(watcher) == [5]


def test_an_earlier_picture_stops_speaking_for_a_forgotten_window(watcher):
    watcher.add_frames("door", [(FRAMES[0][0], time) for time in range(30)])
    change(watcher, lambda keeper: retention.forget(keeper, 10, 20))
    watcher.add_frame("door", FRAMES[0][0], 30)
    assert watcher.frames("door", since=10, until=20) == []
    assert times(watcher) == [0, 30]


def test_a_hold_outlasts_eviction_expiry_and_other_programs(open_watcher):
    first = open_watcher(capacity=10)
    first.add_frames("door", FRAMES[:10])
    held = hold(first, 3, 12)
    other = open_watcher(capacity=5)
    other.add_frames("door", FRAMES[10:])
    assert set(times(other)) >= set(range(3, 13))
    assert len(times(other)) == 15
    with pytest.raises(ConflictError, match=held.id):
        change(other, lambda keeper: retention.forget(keeper, 12, 20))
    change(other, lambda keeper: retention.expire(keeper, 39, lambda jpeg: None))
    assert times(other) == on_disk(other) == [*range(3, 13), 39]
    assert Period("thinned", 13, 39) in other.timeline("door")
    change(other, lambda keeper: retention.release_hold(keeper, held.id))
    assert len(times(other)) == 5


def test_defaults_take_no_room_away(open_watcher):
    first = open_watcher(disk_budget="5GB")
    first.add_frames("door", FRAMES[:2])
    hold(first, 0, 1, quota=10**9)
    with open_watcher().keepers.writing("door") as keeper:
        retention.set_limits(None, retention.hold_quota(load_settings(), keeper), keeper)
        assert (keeper.budget.total, keeper.state.holds.quota_bytes) == (5 * 10**9, 10**9)
    with pytest.raises(ConflictError):
        first.delete("door")


def test_holds_stay_within_their_quota(open_watcher):
    watcher = open_watcher(capacity=4)
    watcher.add_frames("door", FRAMES[:4])
    quota = sum(len(frame.jpeg) for frame in watcher.frames("door")[:3])
    with pytest.raises(LimitError, match=f"hold_quota is {quota:,}"):
        hold(watcher, 0, 3, quota)
    hold(watcher, 2, 1000, quota + 500)
    watcher.add_frames("door", FRAMES[4:])
    assert set(times(watcher)) >= {2, 3, 4}
    assert len(times(watcher)) == 7
