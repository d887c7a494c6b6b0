import errno
import gc
import io
import itertools
import os
import shutil
import stat
import threading
import tracemalloc
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from PIL import Image

import media
import tiny
from wat_pipeline import NotFoundError, StorageError, Watcher
from wat_pipeline.sources.pictures import Sample, open_still
from wat_pipeline.storage import versions
from wat_pipeline.storage.folder import Folder
from wat_pipeline.watching.describers import Description
from wat_pipeline.watching.keeper import Keeper

LARGE = {"size": (640, 480), "tiles": 60}


def disk_bytes(folder):
    return sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())


def everything(watcher, stream="door"):
    return watcher.frames(stream), watcher.timeline(stream), watcher.counters(stream)


def test_a_new_picture_is_stored_before_add_frame_returns(open_watcher):
    first = open_watcher()
    for picture, time in media.busy(range(40)):
        first.add_frame("door", picture, time)
    assert everything(open_watcher()) == everything(first)
    assert len(list(first.folder("door").iterdir())) < 20


@settings(max_examples=12, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.lists(st.tuples(st.integers(0, 3), st.sampled_from([1, 1, 1, 90]), st.booleans()), min_size=1, max_size=30))
def test_restarts_change_nothing(open_watcher, steps):
    steady, restarted = open_watcher(capacity=6), open_watcher(capacity=6)
    for stream in ("steady", "restarted"):
        steady.delete(stream)
    for time, (seed, _, restart) in zip(itertools.accumulate(step[1] for step in steps), steps, strict=True):
        if restart:
            restarted.close()
            restarted = open_watcher(capacity=6)
        steady.add_frame("steady", media.jpeg(media.mosaic(seed)), time)
        restarted.add_frame("restarted", media.jpeg(media.mosaic(seed)), time)
    assert steady.entries("steady").rows.tobytes() == restarted.entries("restarted").rows.tobytes()
    assert everything(steady, "steady")[1:] == everything(restarted, "restarted")[1:]


def test_the_papers_short_term_memory_survives_a_restart(open_watcher):
    first = open_watcher(profile="paper", capacity=4)
    first.add_frames("door", media.busy(range(24)))
    assert (
        open_watcher(profile="paper", capacity=4).entries("door").rows.tobytes() == first.entries("door").rows.tobytes()
    )


def test_disk_never_passes_its_budget(open_watcher, tmp_path, monkeypatch):
    peaks, create = [], Folder.create
    monkeypatch.setattr(Folder, "create", lambda *args: (create(*args), peaks.append(disk_bytes(tmp_path))))
    watcher, frames = open_watcher(disk_budget="10MB"), media.busy(range(500), **LARGE)
    assert sum(len(picture) for picture, _ in frames) > 40e6
    watcher.add_frames("door", frames)
    assert 7e6 < max(peaks) <= 10e6
    assert all(
        frame.jpeg == open_still(frames[int(frame.time)][0], "").jpeg() for frame in open_watcher().frames("door")
    )


class RandomDescriber:
    tag = "random"

    def describe(self, jpegs, focus):
        return [Description(vector) for vector in torch.nn.functional.normalize(torch.randn(len(jpegs), 768))]


def test_ram_is_two_megabytes_plus_two_and_a_half_kilobytes_an_entry(watcher, tmp_path):
    pictures = itertools.cycle([open_still(picture, "") for picture, _ in media.busy(range(50))])
    folder = Folder(tmp_path)
    tracemalloc.start()
    keeper = Keeper("door", folder, watcher.settings, RandomDescriber(), torch.device("cpu"))
    keeper.add(Sample(time, next(pictures)) for time in range(3000))
    keeper.save()
    gc.collect()
    used = tracemalloc.get_traced_memory()[0] + keeper.memory.entries.descriptors.untyped_storage().nbytes()
    tracemalloc.stop()
    assert len(keeper.memory.entries) == 3000
    assert used <= 2500 * 3000


@pytest.mark.parametrize("failure", [OSError(errno.ENOSPC, "No space left on device"), KeyboardInterrupt()])
@pytest.mark.parametrize("after", range(6))
def test_a_failure_at_any_write_leaves_a_whole_memory(open_watcher, monkeypatch, failure, after):
    watcher = open_watcher(capacity=10)
    watcher.add_frames("door", media.busy(range(10)))
    before, calls, fsync = everything(watcher), itertools.count(), os.fsync

    def failing(handle):
        if next(calls) == after:
            raise failure
        fsync(handle)

    with monkeypatch.context() as patch:
        patch.setattr(os, "fsync", failing)
        with pytest.raises((StorageError, KeyboardInterrupt), match=r"No space left|^$"):
            watcher.add_frames("door", media.busy(range(10, 14)))
    assert everything(watcher) == everything(open_watcher())
    assert everything(watcher) == before or watcher.counters("door").admitted == 14
    watcher.add_frames("door", media.busy([20]))
    assert watcher.frames("door")[-1].time == 20
    assert len(list(watcher.folder("door").glob("*.checkpoint"))) == 1


def test_writers_and_readers_share_a_stream_through_compactions(open_watcher):
    def write(times):
        writer = open_watcher(capacity=8)
        for picture, time in media.busy(times):
            writer.add_frame("door", picture, time)

    reader = open_watcher()
    write([0])
    writers = [threading.Thread(target=write, args=[range(first, 80, 2)]) for first in (1, 2)]
    for thread in writers:
        thread.start()
    while any(thread.is_alive() for thread in writers):
        for frame in reader.frames("door"):
            assert frame.jpeg == open_still(media.busy([int(frame.time)])[0][0], "").jpeg()
    assert reader.counters("door").admitted == 80


def test_descriptors_are_rebuilt_when_their_model_changes(open_watcher, tiny_settings, tmp_path):
    frames = media.busy(range(20))
    open_watcher().add_frames("door", frames)
    other = {
        **tiny_settings,
        "descriptor_model": tiny.siglip(tmp_path / "other", seed=1),
        "data_dir": tmp_path / "data",
    }
    changed = Watcher(**other)
    changed.add_frames("fresh", frames)
    torch.testing.assert_close(changed.entries("door").descriptors, changed.entries("fresh").descriptors)
    reopened = Watcher(**other)
    assert len(reopened.frames("door")) == 20
    assert "_vision" not in vars(reopened.models.siglip)


def test_deleting_removes_the_pixels_for_every_reader(open_watcher):
    watcher, other = open_watcher(), open_watcher()
    watcher.add_frames("door", media.busy(range(3)))
    other.frames("door")
    watcher.delete("door")
    assert disk_bytes(watcher.folder("door")) < 1000
    assert other.streams() == []
    with pytest.raises(NotFoundError):
        other.frames("door")


@pytest.mark.parametrize("pattern", ["*.checkpoint", "*.segment"])
@pytest.mark.parametrize("share", [0, 0.1, 0.9])
def test_damage_is_reported_and_left_alone(open_watcher, pattern, share):
    watcher = open_watcher()
    watcher.add_frames("door", media.busy(range(3)))
    (path,) = watcher.folder("door").glob(pattern)
    os.truncate(path, int(path.stat().st_size * share))
    with pytest.raises(StorageError, match=f"{path.name} is damaged"):
        open_watcher().frames("door")
    assert path.exists()


def test_a_newer_format_is_refused(open_watcher, monkeypatch):
    open_watcher().add_frames("door", media.busy([0]))
    monkeypatch.setattr(versions, "FORMAT_VERSION", 0)
    with pytest.raises(StorageError, match="Upgrade WAT"):
        open_watcher().add_frames("door", media.busy([1]))


def test_memory_is_readable_by_its_owner_alone(watcher):
    watcher.add_frames("door", media.busy([0]))
    assert stat.S_IMODE(watcher.folder("door").stat().st_mode) == 0o700


def test_format_1_still_opens(open_watcher, tmp_path):
    shutil.copytree(Path(__file__).with_name("format_1"), tmp_path / "data")
    watcher = open_watcher()
    frames = watcher.frames("porte d'entrée")
    assert [(frame.time, frame.until) for frame in frames] == [(0, 1), (1, 2), (2, 9), (100, 100)]
    assert [Image.open(io.BytesIO(frame.jpeg)).size for frame in frames] == [(160, 120)] * 4
    assert [period.kind for period in watcher.timeline("porte d'entrée")] == ["kept", "gap"]
    assert watcher.counters("porte d'entrée").repeated == 7
