"""Tells whether a file is shorter than its container says.

FFmpeg takes an early end for a normal one. Durations cannot settle it, since audio, edit lists and
held frames all make a whole file outlast its last frame. Lengths in bytes can.
"""

import os
from typing import BinaryIO

_EBML, _MATROSKA_SEGMENT = b"\x1a\x45\xdf\xa3", b"\x18\x53\x80\x67"


def is_cut_short(file: BinaryIO) -> bool:
    """Whether an MP4, MOV, Matroska, WebM or AVI file lacks its end. Other formats declare no length."""
    size = file.seek(0, os.SEEK_END)
    head = _read(file, 0, 1024)
    if head[4:8] in (b"ftyp", b"moov", b"mdat", b"wide"):
        return _mp4_is_cut(file, size)
    if head.startswith(_EBML):
        return _matroska_is_cut(head, size)
    return _riff_is_cut(file, size)


def _mp4_is_cut(file: BinaryIO, size: int) -> bool:
    at, indexed = 0, False
    while at + 8 <= size:
        box = _read(file, at, 16)
        length, kind = int.from_bytes(box[:4]), box[4:8]
        if length == 1:
            length = int.from_bytes(box[8:])
        indexed |= kind == b"moov"
        if length < 8:  # Zero means that the box runs to the end of the file.
            break
        at += length
        if at > size and kind in (b"moov", b"moof", b"mdat"):  # Phones append trailers that are not boxes.
            return True
    return not indexed


def _matroska_is_cut(head: bytes, size: int) -> bool:
    _, _, segment = head.partition(_MATROSKA_SEGMENT)
    if not segment:
        return False
    width = 9 - segment[0].bit_length()  # Leading zeros give the number's width in bytes.
    unknown = (1 << 7 * width) - 1  # What a recorder writes when it cannot seek back.
    length = int.from_bytes(segment[:width]) & unknown
    return length != unknown and len(head) - len(segment) + width + length > size


def _riff_is_cut(file: BinaryIO, size: int) -> bool:
    at = 0
    while (chunk := _read(file, at, 8)).startswith(b"RIFF") and chunk[4:] != b"\xff\xff\xff\xff":
        at += 8 + int.from_bytes(chunk[4:], "little")
    return at > size


def _read(file: BinaryIO, at: int, count: int) -> bytes:
    file.seek(at)
    return file.read(count)
