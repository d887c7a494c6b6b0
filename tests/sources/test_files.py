import io
import os
import socket
import time

import pytest
from PIL import Image

from media import BLUE, GREEN, RED, encoded, jpeg, scene, write_video
from wat_pipeline.errors import InputError
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Sample


def seen(path) -> list[tuple[float, str]]:
    """Each sample's time, with its strongest colour or why it is unreadable."""
    return [
        (s.time, "RGB"[s.picture.thumbnail((8, 8))[7, 7].argmax()] if isinstance(s, Sample) else s.reason)
        for s in open_source(path).samples()
    ]


@pytest.mark.parametrize("name", ["a.JPG", "no suffix"])
def test_a_still_is_one_sample_at_zero(tmp_path, name):
    (tmp_path / name).write_bytes(jpeg(scene(RED)) + jpeg(scene(BLUE)) * 30)
    assert seen(tmp_path / name) == [(0, "R")]


def test_a_folder_is_read_in_natural_order(tmp_path):
    (tmp_path / "shot10.PNG").write_bytes(encoded(scene(BLUE), "PNG"))
    (tmp_path / "Shot2.jpg").write_bytes(jpeg(scene(GREEN)))
    (tmp_path / "shot1.jpg").write_bytes(jpeg(scene(RED)))
    (tmp_path / "shot3.jpg").write_bytes(jpeg(scene(RED))[:-100])
    (tmp_path / "._shot1.jpg").write_bytes(b"resource fork")
    (tmp_path / "notes.txt").write_text("not a picture")
    (tmp_path / "more.jpg").mkdir()
    first, second, (time, reason), last = seen(tmp_path)
    assert (first, second, time, last) == ((0, "R"), (1, "G"), 2, (3, "B"))
    assert "shot3.jpg is incomplete" in reason
    assert open_source(tmp_path).seconds == 4


@pytest.mark.parametrize("name", ["http:clip.mp4", "concat:a|b", "f%03d.jpg", "-café 12:30 [1]*.MP4", "\udce9.mp4"])
def test_a_name_is_only_a_name(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    write_video(tmp_path / "a.mp4", [scene(RED), scene(BLUE)]).rename(name)
    source = open_source(name)
    assert (source.path, source.seconds) == (tmp_path.resolve() / name, 2)
    assert seen(name) == [(0, "R"), (1, "B")]


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
def test_a_playlist_reaches_neither_files_nor_the_network(tmp_path, monkeypatch, name):
    monkeypatch.chdir(tmp_path)
    other = write_video(tmp_path / "other.ts", [scene(RED)] * 3)
    with socket.create_server(("127.0.0.1", 0)) as server:
        url = f"http://127.0.0.1:{server.getsockname()[1]}/other.ts"
        hls = "#EXTM3U\n#EXT-X-TARGETDURATION:3\n#EXTINF:3,\n{}\n#EXT-X-ENDLIST\n"
        for playlist in (hls.format(url), hls.format(other), "ffconcat version 1.0\nfile other.ts\n"):
            (tmp_path / name).write_text(playlist)
            with pytest.raises(InputError, match=f"{name} is not a video"):
                open_source(name)
        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda path: None, "cannot be read: No such file"),
        (lambda path: path.symlink_to(path), "cannot be read"),
        (lambda path: path.mkdir(), "has no pictures"),
        (lambda path: path.touch(), "is empty"),
        (lambda path: path.write_text("Dear diary,\n" * 500), "is not a video or a picture"),
        (lambda path: path.write_bytes(jpeg(scene(RED))[:-100]), "is incomplete"),
        (os.mkfifo, "is not a regular file"),
    ],
)
def test_what_cannot_be_watched_is_refused_on_opening(tmp_path, make, cause):
    make(tmp_path / "porch")
    with pytest.raises(InputError, match=f"porch {cause}"):
        open_source(tmp_path / "porch")


@pytest.mark.parametrize("target", ["a.bmp", "."])
def test_the_fingerprint_sees_a_change_that_keeps_size_and_mtime(tmp_path, target):
    path = tmp_path / "a.bmp"
    scene(RED).save(path)
    before, fingerprint = path.stat(), open_source(tmp_path / target).fingerprint
    assert open_source(tmp_path / target).fingerprint == fingerprint
    time.sleep(0.02)  # File times advance in ticks.
    scene(BLUE).save(path)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert open_source(tmp_path / target).fingerprint != fingerprint


@pytest.mark.parametrize(
    "name", ["clean.mp4", "rotated.mp4", "variable_rate.mp4", "anamorphic.mp4", "no_timestamps.h264"]
)
def test_reference_clips(shared, name):
    assert seen(shared / "inputs" / name) == list(enumerate("RRGGBB"))


def test_the_reference_clip_that_starts_between_keyframes(shared):
    assert seen(shared / "inputs/starts_mid_gop.mkv") == [(0.6, "R"), *list(enumerate("RRGGBB"))[1:]]


@pytest.mark.parametrize(
    "name", ["clean.jpg", "exif_rotated.jpg", "grey.jpg", "rotated.mp4", "anamorphic.mp4", "one_frame.mp4"]
)
def test_reference_pictures_are_stored_upright(shared, name):
    image = Image.open(io.BytesIO(next(open_source(shared / "inputs" / name).samples()).picture.jpeg()))
    assert (image.mode, image.size) == ("RGB", (320, 240))
    assert min(image.getpixel((35, 33))) > 245


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("truncated.jpg", "is incomplete"),
        ("cut_short.mp4", "is incomplete"),
        ("audio_only.mp4", "has no video"),
    ],
)
def test_reference_failures(shared, name, cause):
    with pytest.raises(InputError, match=f"{name} {cause}"):
        open_source(shared / "inputs" / name)
