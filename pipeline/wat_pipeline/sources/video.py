"""Samples decoded video, wherever it comes from, and converts only the frames that are looked at."""

import math
import struct
import threading
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import lru_cache
from itertools import chain, pairwise

import numpy as np
from av import VideoFrame
from av.sidedata.sidedata import SideDataContainer
from av.video.reformatter import ColorPrimaries, Colorspace, ColorTrc, Interpolation, VideoReformatter
from numpy.typing import NDArray
from PIL import Image

from wat_pipeline.sources.clock import Clock
from wat_pipeline.sources.jpegs import Size, encode, stored_size
from wat_pipeline.sources.pictures import Sample, Unreadable

_HDR_CURVES = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)
_UNTAGGED = 2  # AVCOL_SPC_UNSPECIFIED


@dataclass(frozen=True)
class VideoPicture:
    """A decoded frame as a Picture. `pixel_aspect` is a pixel's width over its height."""

    frame: VideoFrame
    pixel_aspect: Fraction = Fraction(1)

    def thumbnail(self, size: Size) -> NDArray[np.uint8]:
        sideways, _, _ = self._orientation()
        # Thumbnails are only compared with each other, and mapping HDR would cost thirty times as much.
        return self._render(size[::-1] if sideways else size, Interpolation.AREA, hdr=False)

    def jpeg(self) -> bytes:
        width, height, aspect = self.frame.width, self.frame.height, float(self.pixel_aspect)
        # Pixels are made square by stretching one side, since shrinking the other would lose detail.
        size = stored_size(width * max(1, aspect), height / min(1, aspect))
        hdr = self.frame.color_trc in _HDR_CURVES
        return encode(Image.fromarray(self._render(size, Interpolation.LANCZOS, hdr)))

    def _render(self, size: Size, interpolation: Interpolation, hdr: bool) -> NDArray[np.uint8]:
        """Scale to `size`, then turn upright, so that only the small picture is turned."""
        frame = self.frame
        untagged_hd = frame.colorspace == _UNTAGGED and frame.height >= 720
        scaler = _scaler(threading.get_ident(), (frame.width, frame.height), size, hdr)
        scaled = scaler.reformat(
            frame,
            *size,
            format="rgb24",
            src_colorspace=Colorspace.ITU709 if untagged_hd else None,  # As players assume.
            dst_color_trc=ColorTrc.IEC61966_2_1 if hdr else None,
            dst_color_primaries=ColorPrimaries.BT709 if hdr else None,
            interpolation=interpolation | Interpolation.FULL_CHR_H_INT,
            threads=1,
        ).to_ndarray()
        sideways, across, down = self._orientation()
        upright = (scaled.swapaxes(0, 1) if sideways else scaled)[::down, ::across]
        return np.ascontiguousarray(upright, dtype=np.uint8)

    def _orientation(self) -> tuple[bool, int, int]:
        """Whether to swap the axes, then the direction (1 or -1) in which to read across and down."""
        # frame.rotation loses mirroring, and frame.side_data makes a cycle that keeps the pixels alive.
        matrix = SideDataContainer(self.frame).get("DISPLAYMATRIX")  # type: ignore[call-arg]
        if matrix is None:
            return False, 1, 1
        a, b, _, c, d = struct.unpack_from("5i", bytes(matrix))
        sideways = abs(b) > abs(a)
        across, down = (c, b) if sideways else (a, d)
        return sideways, -1 if across < 0 else 1, -1 if down < 0 else 1


@lru_cache(maxsize=64)
def _scaler(thread: int, source: Size, target: Size, hdr: bool) -> VideoReformatter:
    """A scaler is slow to set up for a new job, and cannot be shared between threads."""
    return VideoReformatter()


def once_a_second(frames: Iterable[VideoPicture | None], clock: Clock) -> Iterator[Sample | Unreadable]:
    """The first sound frame at or after each whole second. None stands for a packet that did not decode."""
    due, latest = 0, -math.inf
    for picture, following in pairwise(chain(frames, [None])):
        # A threaded decoder reports a failure late, so it can only be placed just after the last frame.
        time = float(clock.time(_stamp(picture), _stamp(following))) if picture else 0.0
        latest = max(time, math.nextafter(latest, math.inf))
        if picture is None or picture.frame.is_corrupt:
            yield Unreadable(latest, f"The frame at {latest:.1f} s is damaged.")
        elif time >= due:
            due = math.floor(time) + 1
            yield Sample(latest, picture)


def _stamp(picture: VideoPicture | None) -> Fraction | None:
    if picture is None or picture.frame.pts is None or picture.frame.time_base is None:
        return None
    return picture.frame.pts * picture.frame.time_base
