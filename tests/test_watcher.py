import io
import math
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import media
from wat_pipeline import InputError, NotFoundError, Watched

RED = media.jpeg(media.scene(media.RED))


def times(frames):
    return [frame.time for frame in frames]


def strongest_channels(frames):
    return [int(np.asarray(Image.open(io.BytesIO(frame.jpeg))).mean((0, 1)).argmax()) for frame in frames]


@pytest.mark.parametrize(
    "name",
    ["clean.mp4", "rotated.mp4", "variable_rate.mp4", "anamorphic.mp4", "no_timestamps.h264", "starts_mid_gop.mkv"],
)
def test_awkward_files_are_remembered_as_the_clean_one_is(watcher, shared, name):
    watcher.watch("clip", shared / "inputs" / name)
    frames = watcher.frames("clip")
    assert strongest_channels(frames) == [0, 1, 2]
    assert {Image.open(io.BytesIO(frame.jpeg)).size for frame in frames} == {(320, 240)}
    if name != "starts_mid_gop.mkv":
        assert times(frames) == pytest.approx([0, 2, 4], abs=0.5)


def test_watch_search_ask(watcher, colours):
    assert watcher.watch("door", colours) == Watched(start=0, end=5, unreadable=0)
    frames, pieces = watcher.frames("door"), []
    assert (times(frames), strongest_channels(frames)) == ([0, 2, 4], [0, 1, 2])
    hits = watcher.search("a red van", streams=["door"], limit=2)
    assert len(hits) == 2
    assert hits[0].score >= hits[1].score
    answer = watcher.ask("door", "Who came?", on_text=pieces.append)
    assert (answer.text, answer.choice) == ("".join(pieces).rstrip(), None)
    assert set() < set(answer.evidence) <= set(frames)
    choice = watcher.ask("door", "Who came?", ["A <image> cat", "A dog"])
    assert choice.text == ["A <image> cat", "A dog"][choice.choice]


def test_search_spans_streams_and_obeys_the_window(watcher):
    watcher.add_frames("door", media.busy(range(5)))
    watcher.add_frames("yard", media.busy(range(3, 8)))
    hits = watcher.search("anything", limit=100, since=4, until=5)
    assert sorted((hit.stream, hit.time) for hit in hits) == [("door", 4), ("yard", 4), ("yard", 5)]
    assert watcher.search("anything", streams=[]) == []


def test_a_file_is_watched_once(open_watcher, colours):
    open_watcher().watch("door", colours)
    open_watcher(answer_tokens=9).watch("door", colours, on_progress=pytest.fail)


@pytest.mark.parametrize("change", [{"capacity": 2}, {"profile": "paper"}, {"ignore": [(0, 0, 1, 1)]}])
def test_it_is_watched_again_when_a_setting_that_shapes_memory_changes(open_watcher, colours, tmp_path, change):
    open_watcher().watch("door", colours)
    changed, fresh = open_watcher(**change), open_watcher(**change, data_dir=tmp_path / "fresh")
    for watcher in (changed, fresh):
        watcher.watch("door", colours)
    assert times(changed.frames("door")) == times(fresh.frames("door")) != [0, 2, 4]


def test_a_changed_file_replaces_its_own_frames_and_no_others(watcher, colours, tmp_path):
    still = tmp_path / "still.bmp"
    media.scene(media.RED).save(still)
    assert (watcher.watch("door", colours).start, watcher.watch("door", still).start) == (0, 6)
    before = still.stat()
    media.scene(media.GREEN).save(still)
    os.utime(still, ns=(before.st_atime_ns, before.st_mtime_ns))
    watcher.watch("door", still)
    frames = watcher.frames("door")
    assert (times(frames), strongest_channels(frames)) == ([0, 2, 4, 6], [0, 1, 2, 1])


def test_a_file_that_became_unreadable_takes_no_memory_with_it(watcher, tmp_path):
    (tmp_path / "stills").mkdir()
    (tmp_path / "stills/1.jpg").write_bytes(RED)
    watcher.watch("door", tmp_path / "stills")
    (tmp_path / "stills/1.jpg").write_bytes(RED[:700])
    with pytest.raises(InputError, match=r"no readable frame.*1\.jpg"):
        watcher.watch("door", tmp_path / "stills")
    assert times(watcher.frames("door")) == [0]


def test_a_changed_file_keeps_its_place_and_another_start_is_other_footage(watcher, colours):
    watcher.watch("door", colours)
    watcher.add_frame("door", RED, 30)
    colours.chmod(0o600)
    watcher.watch("door", colours)
    watcher.watch("door", colours, start=100)
    assert times(watcher.frames("door")) == [0, 2, 4, 30, 100, 102, 104]


def test_frames_that_came_before_a_source_broke_are_kept(watcher, open_watcher):
    def dying_camera():
        yield from media.busy(range(11))
        raise ConnectionError

    with pytest.raises(ConnectionError):
        watcher.add_frames("door", dying_camera())
    assert times(open_watcher().frames("door")) == list(range(11))


def test_a_path_is_not_a_picture(watcher, tmp_path):
    with pytest.raises(InputError, match="bytes of a JPEG"):
        watcher.add_frame("door", tmp_path / "door.jpg")


def test_a_recording_can_lie_at_its_wall_clock_time(watcher, colours):
    watcher.watch("door", colours, start=1_700_000_000.1)
    assert times(watcher.frames("door")) == [1_700_000_000.1 + second for second in (0, 2, 4)]


def test_watching_on_from_part_of_a_file_equals_watching_it_at_once(watcher, colours):
    watcher.watch("whole", colours)
    for until in (0, 2.5, 1, 3, None):
        watcher.watch("parts", colours, until=until)
    assert watcher.entries("parts").rows.tobytes() == watcher.entries("whole").rows.tobytes()
    assert watcher.counters("parts") == watcher.counters("whole")


def test_a_broken_frame_is_counted_and_its_batch_goes_on(watcher):
    grey = media.jpeg(media.mosaic(9).convert("L"))
    frames = [(RED, 0), (RED[:700], 1), (grey, 2), (b"", 3), (RED, math.nan), (RED, 1.7e12), (RED, 4)]
    assert watcher.add_frames("door", frames) == 4
    with pytest.raises(InputError, match="frame of 'door' at 0:05 is incomplete"):
        watcher.add_frame("door", RED[:700], 5)
    assert (times(watcher.frames("door")), watcher.counters("door").unreadable) == ([0, 2, 4], 5)


def test_sending_the_same_frames_again_adds_nothing(watcher):
    frames = [*media.busy(range(5)), *((RED, time) for time in range(5, 9))]
    watcher.add_frames("door", frames)
    once = watcher.frames("door")
    watcher.add_frames("door", frames[:7])
    assert watcher.frames("door") == once


def test_any_printable_name_is_a_stream_of_its_own_inside_the_data_folder(watcher, tmp_path):
    names = ["../../up", "/etc/door", ".", "Door", "door", "門", "con", "a\u00a0b", "x" * 200]
    for time, name in enumerate(names):
        watcher.add_frame(name, RED, time)
    assert watcher.streams() == sorted(names)
    assert [times(watcher.frames(name)) for name in names] == [[time] for time in range(len(names))]
    assert {watcher.folder(name).parent for name in names} == {tmp_path / "data/streams"}


@pytest.mark.parametrize("name", ["", " ", "a\nb", "a\0", "\udce9", "x" * 201, "door=rtsp://me:secret@camera"])
def test_other_names_are_refused(watcher, name):
    with pytest.raises(InputError, match="stream's name"):
        watcher.add_frame(name, RED, 0)


def test_nothing_is_answered_without_frames(watcher):
    with pytest.raises(NotFoundError, match="no stream called 'door'"):
        watcher.ask("door", "Who came?")
    watcher.add_frames("door", media.busy(range(10, 13)))
    with pytest.raises(NotFoundError, match="covers 0:10 to 0:12"):
        watcher.ask("door", "Who came?", until=5)
    with pytest.raises(InputError, match="after its end"):
        watcher.ask("door", "Who came?", since=12, until=11)


def test_model_code_imports_without_pyav():
    modules = "wat_pipeline.watching.keeper, wat_pipeline.thinking.thinker"
    subprocess.run([sys.executable, "-c", f"import sys; sys.modules['av'] = None; import {modules}"], check=True)
