"""Opens whatever a path names: a video, a still or a folder of stills."""

import hashlib
import os
import stat
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from natsort import natsorted, ns

from wat_pipeline.errors import InputError
from wat_pipeline.sources.pictures import Picture, Sample, Unreadable, check_bytes, open_still, still_formats
from wat_pipeline.sources.recordings import open_recording

_STILL_SUFFIXES = frozenset(
    {".jpg", ".jpeg", ".jpe", ".jfif", ".mpo", ".png", ".webp", ".avif", ".heic", ".heif", ".hif"}
    | {".tif", ".tiff", ".bmp", ".gif", ".ppm", ".pgm", ".pbm"}
)


@dataclass(frozen=True)
class Source:
    """Footage on disk. It holds no file open, and each call of `samples` starts from the beginning."""

    path: Path
    fingerprint: str
    """Changes whenever the footage does."""
    seconds: float | None
    """An estimate of the length, for a progress bar."""
    samples: Callable[[], Iterator[Sample | Unreadable]]
    """One picture a second, with strictly rising times."""


def open_source(path: str | os.PathLike[str]) -> Source:
    """Check a path quickly, and raise an InputError that names it if it cannot be watched."""
    if not os.fspath(path):
        raise InputError("The path is empty. Name a video, a picture or a folder of pictures.")
    with _reading(path):
        resolved = Path(os.path.realpath(path, strict=True))
        if resolved.is_dir():
            stills = _list_stills(resolved)
            return Source(resolved, _fingerprint(stills), float(len(stills)), partial(_folder_samples, stills))
        if not stat.S_ISREG(resolved.stat().st_mode):
            raise InputError(f"{resolved} is not a regular file or a folder.")
        fingerprint = _fingerprint([resolved])
        if _is_still(resolved):
            sample = Sample(0.0, _read_still(resolved))
            return Source(resolved, fingerprint, 1.0, lambda: iter([sample]))
        with open_recording(resolved) as recording:
            return Source(resolved, fingerprint, recording.seconds, partial(_video_samples, resolved))


def _is_still(path: Path) -> bool:
    with path.open("rb") as file:
        head = file.read(4096)
    match still_formats(head):
        case ["JPEG"]:  # A Motion JPEG stream opens like a photo, and photos may hold further JPEGs.
            return path.suffix.lower() in {"", *_STILL_SUFFIXES}
        case ["PNG"]:
            return b"acTL" not in head  # The chunk that declares an animation.
        case ["GIF"]:
            return False
        case formats:
            return bool(formats) or not head  # The still reader is the one that reports an empty file.


def _list_stills(folder: Path) -> list[Path]:
    stills = [
        path
        for path in sorted(folder.iterdir())  # Settles names that tie in natural order: 1.jpg, 01.jpg.
        if path.suffix.lower() in _STILL_SUFFIXES and not path.name.startswith(".") and path.is_file()
    ]
    if not stills:
        raise InputError(f"{folder} has no pictures. Name a video, a picture or a folder of pictures.")
    return natsorted(stills, key=lambda path: path.stem, alg=ns.IGNORECASE)


def _fingerprint(files: Sequence[Path]) -> str:
    # A copy can keep a file's size and modification time, but no writer chooses its inode or change time.
    states = [(f.name, (s := f.stat()).st_size, s.st_mtime_ns, s.st_ctime_ns, s.st_ino) for f in files]
    return hashlib.sha256(ascii(states).encode()).hexdigest()


def _read_still(path: Path) -> Picture:
    with _reading(path):
        check_bytes(path.stat().st_size, str(path))
        return open_still(path.read_bytes(), str(path))


def _folder_samples(stills: Sequence[Path]) -> Iterator[Sample | Unreadable]:
    for second, path in enumerate(stills):
        try:
            yield Sample(float(second), _read_still(path))
        except InputError as error:
            yield Unreadable(float(second), str(error))


def _video_samples(path: Path) -> Iterator[Sample | Unreadable]:
    with _reading(path), open_recording(path) as recording:
        yield from recording.samples()


@contextmanager
def _reading(path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(f"{os.fspath(path)} cannot be read: {error.strerror}.") from error
