import io
from fractions import Fraction
from itertools import pairwise
from pathlib import Path

import av
import numpy as np
import pytest
from av.video.reformatter import ColorPrimaries, ColorTrc
from PIL import Image, ImageOps

from media import BLUE, GREEN, RED, add_silence, encoded, jpeg, scene, write_video
from wat_pipeline.errors import InputError
from wat_pipeline.sources import pictures
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Picture, Sample, Unreadable
from wat_pipeline.sources.video import VideoPicture

COLOURS = (RED, GREEN, BLUE)
B_FRAMES = {"x264-params": "bframes=3:b-adapt=0:scenecut=0"}


def clip(fps: int = 5, size: tuple[int, int] = (160, 120)) -> list[Image.Image]:
    return [scene(colour, size) for colour in COLOURS for _ in range(fps)]


def noise(count: int) -> list[Image.Image]:
    frames = np.random.default_rng(0).integers(0, 256, (count, 48, 64, 3), np.uint8)
    return [Image.fromarray(frame) for frame in frames]


def samples(path: Path) -> list:
    return list(open_source(path).samples())


def times(path: Path) -> list[float]:
    return [sample.time for sample in samples(path)]


def stored(picture: Picture) -> Image.Image:
    return Image.open(io.BytesIO(picture.jpeg()))


def assert_shows(picture: Picture, colour, size=(160, 120)) -> None:
    image = stored(picture)
    assert (image.mode, image.size) == ("RGB", size)
    thumbnail = picture.thumbnail((128, 72))
    assert (thumbnail.shape, thumbnail.dtype) == ((72, 128, 3), np.uint8)
    for pixels in (thumbnail, np.asarray(image.resize((128, 72)))):
        assert pixels[8, 12].tolist() == pytest.approx((255, 255, 255), abs=6)
        assert pixels[50, 100].tolist() == pytest.approx(colour, abs=6)


def assert_is_clip(path: Path, size=(160, 120)) -> None:
    found = samples(path)
    assert [sample.time for sample in found] == [0, 1, 2]
    for sample, colour in zip(found, COLOURS, strict=True):
        assert_shows(sample.picture, colour, size)


def remux(source: Path, target: Path, *, drop: int = 0, shift_seconds: int = 0, aspect=None) -> Path:
    with av.open(source) as reader, av.open(target, "w") as writer:
        stream = writer.add_stream_from_template(reader.streams.video[0])
        if aspect:
            stream.codec_context.sample_aspect_ratio = aspect
        for packet in [packet for packet in reader.demux(video=0) if packet.size][drop:]:
            shift = int(shift_seconds / packet.time_base)
            packet.pts, packet.dts, packet.stream = packet.pts + shift, packet.dts + shift, stream
            writer.mux(packet)
    return target


@pytest.mark.parametrize(
    ("name", "codec", "pixel_format"),
    [
        ("a.mp4", "libx264", "yuv420p"),
        ("a.mp4", "libx264", "yuv420p10le"),
        ("a.mp4", "libx264", "yuvj420p"),
        ("a.mov", "libx265", "yuv420p10le"),
        ("a.mkv", "libsvtav1", "yuv420p"),
        ("a.mkv", "ffv1", "bgr0"),
        ("a.webm", "libvpx-vp9", "yuv420p"),
        ("a.ts", "libx264", "yuv420p"),
        ("a.flv", "libx264", "yuv420p"),
        ("a.avi", "libx264", "yuv420p"),
        ("a.avi", "mpeg4", "yuv420p"),
        ("a.avi", "mjpeg", "yuvj422p"),
        ("a.h264", "libx264", "yuv420p"),
        ("a.hevc", "libx265", "yuv420p"),
    ],
)
def test_containers_and_codecs(tmp_path, name, codec, pixel_format):
    assert_is_clip(write_video(tmp_path / name, clip(), 5, codec=codec, pixel_format=pixel_format))


@pytest.mark.parametrize("format", ["GIF", "PNG"])
def test_an_animation_is_a_video(tmp_path, format):
    first, *rest = clip(fps=1)
    path = tmp_path / f"a.{format}"
    path.write_bytes(encoded(first, format, save_all=True, append_images=rest, duration=1000))
    assert_is_clip(path)


@pytest.mark.parametrize("format", ["mjpeg", "mpjpeg"])
def test_a_motion_jpeg_stream_runs_at_25_frames_a_second(tmp_path, format):
    path = tmp_path / "a.mjpg"
    assert_is_clip(write_video(path, clip(25), 25, codec="mjpeg", pixel_format="yuvj420p", format=format))


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("mirrored", [False, True])
def test_the_display_matrix_is_applied(tmp_path, degrees, mirrored):
    turned = [(ImageOps.mirror(p) if mirrored else p).rotate(-degrees, expand=True) for p in clip(fps=1)]
    path = write_video(
        tmp_path / "a.mp4", turned, configure=lambda stream: stream.set_display_rotation(degrees, mirrored)
    )
    assert_is_clip(path)


@pytest.mark.parametrize(("size", "aspect"), [((80, 120), Fraction(2)), ((160, 60), Fraction(1, 2))])
def test_pixel_aspect_from_the_codec_or_the_container(tmp_path, size, aspect):
    sar = {"x264-params": f"sar={aspect.numerator}/{aspect.denominator}"}
    assert_is_clip(write_video(tmp_path / "codec.ts", clip(1, size), codec_options=sar))
    square = write_video(tmp_path / "square.mp4", clip(1, size), codec_options={"x264-params": "sar=1/1"})
    assert_is_clip(remux(square, tmp_path / "container.mp4", aspect=aspect))


@pytest.mark.parametrize(("matrix", "levels"), [(m, r) for m in ("ITU601", "ITU709") for r in ("MPEG", "JPEG")])
def test_the_declared_matrix_and_range_are_used(tmp_path, matrix, levels):
    rgb = [av.VideoFrame.from_image(picture) for picture in clip(fps=1)]
    yuv = [f.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range=levels) for f in rgb]
    assert_is_clip(write_video(tmp_path / "a.mp4", yuv))


@pytest.mark.parametrize(
    ("size", "matrix", "expected"), [((640, 480), "ITU601", (640, 480)), ((1280, 720), "ITU709", (768, 432))]
)
def test_an_undeclared_matrix_follows_the_size(size, matrix, expected):
    frame = av.VideoFrame.from_image(scene(GREEN, size))
    frame = frame.reformat(format="yuv420p", dst_colorspace=matrix, dst_color_range="MPEG")
    frame.colorspace = 2
    assert_shows(VideoPicture(frame), GREEN, expected)


def test_hdr_reference_white_is_stored_as_white():
    planes = np.full((72, 64), 128, np.uint8)
    planes[:48] = 16 + 0.75 * 219  # HLG puts the white of paper at 75%.
    frame = av.VideoFrame.from_ndarray(planes, "yuv420p")
    frame.color_trc, frame.color_primaries = ColorTrc.ARIB_STD_B67, ColorPrimaries.BT2020
    assert stored(VideoPicture(frame)).getpixel((30, 20)) == pytest.approx((255, 255, 255), abs=6)


@pytest.mark.parametrize("name", ["a.mp4", "a.mkv"])
def test_variable_rate_gives_the_real_times(tmp_path, name):
    stamps = [0, 0.1, 0.9, 1.3, 1.4, 4.5, 4.9, 5, 600.25]
    assert times(write_video(tmp_path / name, noise(9), 10, times=stamps)) == [0, 1.3, 4.5, 5, 600.25]


@pytest.mark.parametrize("fps", [Fraction(30000, 1001), Fraction(7), Fraction(3, 2)])
def test_skipping_spare_frames_changes_no_sample(tmp_path, fps):
    path = write_video(tmp_path / "a.mp4", noise(100), fps, codec_options=B_FRAMES)
    firsts = {}
    with av.open(path) as container:
        for frame in container.decode(video=0):
            firsts.setdefault(int(frame.time), (frame.time, VideoPicture(frame).jpeg()))
    assert [(sample.time, sample.picture.jpeg()) for sample in samples(path)] == list(firsts.values())


def test_avi_with_reordered_frames_keeps_time(tmp_path):
    assert times(write_video(tmp_path / "a.avi", noise(12), codec_options=B_FRAMES)) == list(range(12))


@pytest.mark.parametrize("name", ["late.mp4", "late.mkv", "late.ts"])
def test_a_late_start_counts_from_zero(tmp_path, name):
    assert_is_clip(remux(write_video(tmp_path / "a.mp4", clip(), 5), tmp_path / name, shift_seconds=5000))


@pytest.mark.parametrize("shifts", [(10, 10), (10, 5000), (5000, 10)])
def test_joined_streams_run_on_through_new_clocks_and_sizes(tmp_path, shifts):
    sizes, joined = [(160, 120), (320, 180)], b""
    for size, shift in zip(sizes, shifts, strict=True):
        part = write_video(tmp_path / "part.mp4", clip(5, size), 5)
        joined += remux(part, tmp_path / "part.ts", shift_seconds=shift).read_bytes()
    (tmp_path / "joined.ts").write_bytes(joined)
    found = samples(tmp_path / "joined.ts")
    assert [sample.time for sample in found] == list(range(6))
    for index, sample in enumerate(found):
        assert_shows(sample.picture, COLOURS[index % 3], sizes[index // 3])


@pytest.mark.parametrize("codec", ["libx264", "mpeg4"])
def test_a_start_between_keyframes_shows_no_grey(tmp_path, codec):
    options = {"g": "3", "bf": "0"}
    whole = write_video(tmp_path / "a.mp4", clip(), 5, codec=codec, codec_options=options)
    found = samples(remux(whole, tmp_path / "a.mkv", drop=1))
    assert [sample.time for sample in found] == [0.4, 1, 2]
    for sample, colour in zip(found, COLOURS, strict=True):
        assert_shows(sample.picture, colour)


def test_one_frame_is_enough(tmp_path):
    assert times(write_video(tmp_path / "a.mp4", [scene(RED)], 25)) == [0]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("a.mp4", {"movflags": "faststart"}),
        ("a.mp4", {"movflags": "frag_keyframe+empty_moov"}),
        ("a.mkv", {}),
        ("a.avi", {}),
    ],
)
def test_a_file_cut_short_fails_after_its_good_frames(tmp_path, name, options):
    path = write_video(tmp_path / name, noise(100), 10, format_options=options)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 2 // 3])
    source, found = open_source(path), []
    with pytest.raises(InputError, match=f"{name} is incomplete: it is readable up to [56] s"):
        found.extend(source.samples())
    assert [sample.time for sample in found[:6]] == list(range(6))


def test_an_mp4_without_its_index_is_refused_at_once(tmp_path):
    path = write_video(tmp_path / "a.mp4", noise(10))
    data = path.read_bytes()
    for length in (len(data) // 2, data.rindex(b"moov") - 4, data.rindex(b"moov") + 200):
        path.write_bytes(data[:length])
        with pytest.raises(InputError, match=r"a\.mp4 is incomplete"):
            open_source(path)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("long audio.mp4", {"audio_seconds": 20}),
        ("long audio.mkv", {"audio_seconds": 20}),
        ("streamed.webm", {"codec": "libvpx-vp9", "format_options": {"live": "1"}}),
    ],
)
def test_a_whole_file_is_never_called_incomplete(tmp_path, name, options):
    assert times(write_video(tmp_path / name, clip(), 5, **options)) == pytest.approx([0, 1, 2], abs=0.2)


def test_an_edit_list_and_a_trailer_leave_a_file_whole(tmp_path):
    path = remux(write_video(tmp_path / "a.mp4", clip(), 5), tmp_path / "edited.mp4", shift_seconds=-1)
    path.write_bytes(path.read_bytes() + b"a maker's trailer")
    first, second = samples(path)
    assert (first.time, second.time) == (0, 1)
    assert_shows(first.picture, GREEN)


@pytest.mark.parametrize("codec", ["libx264", "mpeg4", "libvpx-vp9"])
def test_damaged_packets_are_counted_and_passed(tmp_path, codec):
    path = write_video(tmp_path / "a.mp4", noise(80), 10, codec=codec, codec_options={"g": "10", "bf": "0"})
    data = bytearray(path.read_bytes())
    with av.open(path) as container:
        for packet in list(container.demux())[23:26]:
            data[packet.pos : packet.pos + packet.size] = b"\xff" * packet.size
    path.write_bytes(data)
    found = samples(path)
    assert [sample.time for sample in found if isinstance(sample, Sample)] == list(range(8))
    assert sum(isinstance(sample, Unreadable) for sample in found) >= 3
    assert all(earlier.time < later.time for earlier, later in pairwise(found))


@pytest.mark.parametrize("cover", [False, True])
def test_sound_is_not_video_even_with_cover_art(tmp_path, cover):
    with av.open(tmp_path / "song.mp4", "w") as container:
        if cover:
            art = container.add_stream("mjpeg", width=160, height=120, pix_fmt="yuvj420p")
            art.disposition = av.stream.Disposition.attached_pic
        add_silence(container, 1)
        if cover:
            packet = av.Packet(jpeg(scene(RED)))
            packet.stream, packet.pts, packet.dts = art, 0, 0
            container.mux(packet)
    with pytest.raises(InputError, match=r"song\.mp4 has no video\."):
        open_source(tmp_path / "song.mp4")


def test_oversized_video_is_refused_at_once(tmp_path, monkeypatch):
    assert pictures.MAX_PIXELS > 8192 * 4320
    monkeypatch.setattr(pictures, "MAX_PIXELS", 10_000)
    with pytest.raises(InputError, match=r"a\.mp4 has 19,200 pixels .* limit is 10,000"):
        open_source(write_video(tmp_path / "a.mp4", [scene(RED)]))
