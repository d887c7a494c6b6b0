"""Writes the pictures and videos that tests watch."""

import io
from collections.abc import Callable, Iterable, Sequence
from fractions import Fraction
from pathlib import Path
from typing import Any

import av
import numpy as np
from PIL import Image, ImageDraw

RED, GREEN, BLUE = (200, 30, 30), (30, 180, 30), (30, 30, 200)


def scene(colour: tuple[int, int, int], size: tuple[int, int] = (160, 120)) -> Image.Image:
    """A plain colour with a white box at the top left, so that any turn or mirroring shows."""
    image = Image.new("RGB", size, colour)
    ImageDraw.Draw(image).rectangle((0, 0, size[0] // 4, size[1] // 4), fill="white")
    return image


def encoded(image: Image.Image, format: str, **options: Any) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def jpeg(image: Image.Image, **options: Any) -> bytes:
    return encoded(image, "JPEG", **{"quality": 90, **options})


def write_video(
    path: Path,
    pictures: Iterable[Image.Image | av.VideoFrame],
    fps: int | Fraction = 1,
    *,
    times: Sequence[float] | None = None,
    codec: str = "libx264",
    pixel_format: str = "yuv420p",
    codec_options: dict[str, str] | None = None,
    format: str | None = None,
    format_options: dict[str, str] | None = None,
    audio_seconds: float = 0,
    configure: Callable[[av.VideoStream], object] = lambda stream: None,
) -> Path:
    """Encode one frame per picture, evenly at `fps` or else at `times` in seconds."""
    frames = [p if isinstance(p, av.VideoFrame) else _frame(p, pixel_format) for p in pictures]
    with av.open(f"file:{path}", "w", format=format, container_options=format_options) as container:
        video = container.add_stream(codec, rate=fps, options=codec_options)
        video.width, video.height, video.pix_fmt = frames[0].width, frames[0].height, pixel_format
        video.colorspace, video.color_range = frames[0].colorspace, frames[0].color_range
        time_base = video.codec_context.time_base = Fraction(1, 1000) if times else 1 / Fraction(fps)
        configure(video)
        if audio_seconds:
            add_silence(container, audio_seconds)
        for index, frame in enumerate(frames):
            frame.pts, frame.time_base = round(times[index] * 1000) if times else index, time_base
            container.mux(video.encode(frame))
        container.mux(video.encode())
    return path


def add_silence(container: av.container.OutputContainer, seconds: float) -> None:
    audio = container.add_stream("aac", rate=8000, layout="mono")
    frame = av.AudioFrame.from_ndarray(np.zeros((1, round(8000 * seconds)), np.float32), "fltp", "mono")
    frame.sample_rate, frame.pts = 8000, 0
    container.mux([*audio.encode(frame), *audio.encode()])


def _frame(image: Image.Image, pixel_format: str) -> av.VideoFrame:
    frame = av.VideoFrame.from_image(image)
    if not pixel_format.startswith("yuv"):
        return frame
    levels = "JPEG" if pixel_format.startswith("yuvj") else "MPEG"
    return frame.reformat(format=pixel_format, dst_colorspace="ITU601", dst_color_range=levels)


def mosaic(seed: int, size: tuple[int, int] = (160, 120), tiles: int = 4) -> Image.Image:
    """A picture unlike that of any other seed. More tiles make a larger JPEG."""
    colours = np.random.default_rng(seed).integers(0, 256, (tiles, tiles, 3), np.uint8)
    return Image.fromarray(colours).resize(size, Image.Resampling.NEAREST)


def busy(times: Iterable[int], **options: Any) -> list[tuple[bytes, float]]:
    """Frames for `Watcher.add_frames`, each one new."""
    return [(jpeg(mosaic(time, **options)), float(time)) for time in times]


T0 = 1_700_000_000


def live(seconds: Iterable[int], **options: Any) -> list[tuple[bytes, float]]:
    """As `busy`, at wall-clock times that count from T0."""
    return [(picture, T0 + second) for picture, second in busy(seconds, **options)]
