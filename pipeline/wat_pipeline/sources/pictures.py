"""What every source yields: pictures with times. Stills are decoded here too."""

import io
from contextlib import suppress
from dataclasses import dataclass
from typing import Protocol

import numpy as np
import pillow_heif
from numpy.typing import NDArray
from PIL import ExifTags, Image, ImageCms

from wat_pipeline.errors import InputError
from wat_pipeline.sources.jpegs import Size, encode, reuse, stored_size
from wat_pipeline.times import check_time, format_time

MAX_PIXELS = 80_000_000
MAX_STILL_BYTES = 256 * 2**20

# A closed list, because some of Pillow's other plugins run outside programs.
_FORMATS = ("JPEG", "PNG", "WEBP", "AVIF", "HEIF", "TIFF", "BMP", "GIF", "PPM")
_LARGEST_THUMBNAIL = (192, 108)
_SRGB = ImageCms.createProfile("sRGB")
_UPRIGHTING = {  # By EXIF orientation. From 5 on, width and height swap.
    2: Image.Transpose.FLIP_LEFT_RIGHT,
    3: Image.Transpose.ROTATE_180,
    4: Image.Transpose.FLIP_TOP_BOTTOM,
    5: Image.Transpose.TRANSPOSE,
    6: Image.Transpose.ROTATE_270,
    7: Image.Transpose.TRANSVERSE,
    8: Image.Transpose.ROTATE_90,
}

Image.init()
pillow_heif.register_heif_opener()


class Picture(Protocol):
    """One frame, converted only as far as its reader needs."""

    def thumbnail(self, size: Size) -> NDArray[np.uint8]:
        """Upright RGB, area-averaged to exactly (width, height), as a height x width x 3 array."""

    def jpeg(self) -> bytes:
        """The picture as memory stores it: upright sRGB with square pixels and no metadata."""


@dataclass(frozen=True)
class Sample:
    """A picture and its time in seconds."""

    time: float
    picture: Picture


@dataclass(frozen=True)
class Unreadable:
    """A frame that was skipped, for the reader to count."""

    time: float
    reason: str


def open_still(data: bytes, name: str) -> Picture:
    """Open an encoded picture, or raise an InputError that calls it `name`."""
    check_bytes(len(data), name)
    return _Still(data, name)


def still_sample(stream: str, data: bytes, time: float) -> Sample | Unreadable:
    """A picture that was sent to a stream."""
    if not isinstance(data, bytes | bytearray | memoryview):
        raise InputError(f"A picture must be the bytes of a JPEG or the like, not a {type(data).__name__}.")
    try:
        check_time(time, "A frame's time")
        return Sample(float(time), open_still(bytes(data), f"The frame of {stream!r} at {format_time(time)}"))
    except InputError as error:
        return Unreadable(time, str(error))


def still_formats(head: bytes) -> list[str]:
    """The still formats whose signature opens these bytes. HEIF and AVIF can share one."""
    return [name for name in _FORMATS if (accepts := Image.OPEN[name][1]) and accepts(head[:16])]


def check_bytes(count: int, name: str) -> None:
    if count == 0:
        raise InputError(f"{name} is empty.")
    if count > MAX_STILL_BYTES:
        raise InputError(f"{name} has {count:,} bytes, but the limit for a picture is {MAX_STILL_BYTES:,}.")


def check_pixels(width: int, height: int, name: str) -> None:
    if width * height > MAX_PIXELS:
        raise InputError(
            f"{name} has {width * height:,} pixels ({width}x{height}), "
            f"but the limit is {MAX_PIXELS:,}. Scale it down first."
        )


class _Still:
    """Decodes once, as small as the format allows: that finds damage and serves every thumbnail."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data = data
        self._name = name
        self._preview, self._stored_size = self._decode(_LARGEST_THUMBNAIL)

    def thumbnail(self, size: Size) -> NDArray[np.uint8]:
        return np.asarray(self._preview.resize(size, Image.Resampling.BOX))

    def jpeg(self) -> bytes:
        if reused := reuse(self._data, self._open()):
            return reused
        image, size = self._preview, self._stored_size
        if image.width < size[0] or image.height < size[1]:
            image, _ = self._decode(size)
        return encode(image.resize(size, Image.Resampling.LANCZOS))

    def _open(self) -> Image.Image:
        # Image.open would apply Pillow's process-wide pixel limit before ours could be reported.
        formats = still_formats(self._data)
        for name in formats:
            with suppress(SyntaxError):
                return Image.OPEN[name][0](io.BytesIO(self._data), "")
        if formats:
            raise InputError(f"{self._name} is incomplete or damaged: its header cannot be read.")
        raise InputError(f"{self._name} is not a picture in a known format ({', '.join(_FORMATS)}).")

    def _decode(self, at_least: Size) -> tuple[Image.Image, Size]:
        """The picture in upright sRGB, shrunk where that is cheap, and the size to store it at."""
        try:
            image = self._open()
            check_pixels(*image.size, self._name)
            # ImageOps.exif_transpose would turn the picture at full size, and fail on unrelated odd tags.
            # Pillow turns a TIFF itself.
            orientation = 1 if image.format == "TIFF" else image.getexif().get(ExifTags.Base.Orientation, 1)
            sideways = orientation in range(5, 9)
            size = stored_size(*(image.size[::-1] if sideways else image.size))
            image.draft(None, at_least[::-1] if sideways else at_least)
            image = _to_srgb(image, shrink=max(1, max(image.size) // max(size)))
            return image.transpose(_UPRIGHTING[orientation]) if orientation in _UPRIGHTING else image, size
        except InputError:
            raise
        except Exception as error:  # Each of Pillow's decoders fails with exception types of its own.
            cause = " ".join(str(error).split())
            raise InputError(f"{self._name} is incomplete or damaged: {cause}") from error


def _to_srgb(image: Image.Image, shrink: int) -> Image.Image:
    profile = image.info.get("icc_profile")
    if image.mode.startswith("I"):  # Pillow would clip 16-bit grey, not scale it.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    elif image.mode == "F":
        image = image.point(lambda value: value * 255).convert("L")
    elif image.has_transparency_data:
        page = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(page, image.convert("RGBA")).convert("RGB")
    elif image.mode not in ("RGB", "L", "CMYK"):
        image = image.convert("RGB")
    image = image.reduce(shrink)
    if profile:
        with suppress(ImageCms.PyCMSError):  # Like a browser, show a picture whose profile is broken.
            image = ImageCms.profileToProfile(image, io.BytesIO(profile), _SRGB, outputMode="RGB") or image
    return image.convert("RGB")
