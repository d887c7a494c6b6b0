"""The form in which memory stores a picture: a small, plain JPEG."""

import io
import re

from PIL import ExifTags, Image

LONGEST_SIDE = 768
QUALITY = 80

Size = tuple[int, int]
"""Width, then height."""

_MAX_REUSED_BITS_PER_PIXEL = 2.5  # Quality 80 needs about 1 for a street and 2 for foliage.
_TABLE_BYTES = 700
_START_OF_SCAN, _END_OF_IMAGE = b"\xff\xda", b"\xff\xd9"
_PLAIN_JFIF_HEADER = b"\xff\xe0\x00\x10JFIF"
_METADATA = re.compile(rb"\xff[\xe0-\xef\xfe]")
_END_OF_SCAN = re.compile(rb"\xff[^\x00\xd0-\xd7]")


def stored_size(width: float, height: float) -> Size:
    """The size at which a picture of this size is stored: the same shape, and never larger."""
    scale = min(1, LONGEST_SIDE / max(width, height))
    return max(1, round(width * scale)), max(1, round(height * scale))


def encode(image: Image.Image) -> bytes:
    buffer = io.BytesIO()
    image.save(buffer, "JPEG", quality=QUALITY, comment=b"")  # Pillow would copy the source's comment.
    return buffer.getvalue()


def reuse(data: bytes, header: Image.Image) -> bytes | None:
    """`data` without its metadata, if it is fit to store and can be spared a second lossy encoding."""
    if (
        (header.format, header.mode) != ("JPEG", "RGB")
        or max(header.size) > LONGEST_SIDE
        or header.getexif().get(ExifTags.Base.Orientation, 1) != 1
        or header.info.get("icc_profile")
        or header.info.get("adobe_transform") == 0  # Only this metadata says that the channels are RGB.
    ):
        return None
    kept, at = bytearray(data[:2]), 2
    while not data.startswith(_START_OF_SCAN, at):
        if not data.startswith(b"\xff", at):
            return None
        segment = data[at : at + 2 + int.from_bytes(data[at + 2 : at + 4])]
        if segment.startswith(_PLAIN_JFIF_HEADER) or not _METADATA.match(segment):
            kept += segment
        at += len(segment)
    end = _END_OF_SCAN.search(data, at + 2)
    if end is None or end[0] != _END_OF_IMAGE:  # More scans follow, and metadata may lie between them.
        return None
    kept += data[at : end.end()]
    bits_per_pixel = 8 * (len(kept) - _TABLE_BYTES) / (header.width * header.height)
    return bytes(kept) if bits_per_pixel <= _MAX_REUSED_BITS_PER_PIXEL else None
