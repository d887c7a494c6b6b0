"""What the Python API returns."""

from collections.abc import Iterable
from dataclasses import dataclass, field


@dataclass(frozen=True)
class Frame:
    """A remembered picture, which showed the stream's scene from `time` to `until`."""

    stream: str
    time: float
    until: float
    jpeg: bytes = field(repr=False)


def cited(frames: Iterable[Frame]) -> list[Frame]:
    """Each once, oldest first."""
    return sorted(dict.fromkeys(frames), key=lambda frame: frame.time)


@dataclass(frozen=True)
class Hit(Frame):
    score: float
    """Cosine similarity. It ranks frames; it does not say whether the thing is there at all."""


@dataclass(frozen=True)
class Answer:
    text: str
    choice: int | None
    """An index into the options, when options were given."""
    evidence: list[Frame]
    """The frames that the model read, oldest first."""
    as_of: float
    """The latest moment that memory could speak for."""


@dataclass(frozen=True)
class Watched:
    """Where a file or folder lies in its stream's time."""

    start: float
    end: float
    unreadable: int
    """How many damaged frames were skipped."""
