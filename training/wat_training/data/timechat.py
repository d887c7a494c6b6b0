"""Reads TimeChat-Online-139K, and restores each row's handful of frames to the whole video before it."""

from bisect import bisect_left
from collections.abc import Iterator
from functools import lru_cache
from pathlib import Path, PurePosixPath
from typing import Annotated, Literal

from pydantic import BaseModel, Field, field_validator

from wat_pipeline.errors import InputError
from wat_training.data.llava import without_placeholder
from wat_training.data.pool import Pool
from wat_training.records import read_records

_SHORT_S = 180  # LLaVA-Video already covers these lengths.
_ONE_SHORT_VIDEO_IN = 10


class _Question(BaseModel):
    role: Literal["user"]
    content: str


class _Answer(BaseModel):
    role: Literal["assistant"]
    content: str


class _Row(BaseModel):
    messages: tuple[_Question, _Answer]
    videos: tuple[Annotated[list[PurePosixPath], Field(min_length=1)]]

    @field_validator("videos")
    @classmethod
    def _numbered(cls, videos: tuple[list[PurePosixPath]]) -> tuple[list[PurePosixPath]]:
        if not all(frame.stem.isdecimal() and frame.parent == videos[0][0].parent for frame in videos[0]):
            raise ValueError("the frames must be numbered files in one folder")
        return videos


def read_timechat(pool: Pool, annotations: Path, frames: Path | None, prefix: str) -> Iterator[None]:
    """Yields once a row. A frame's path, less `prefix`, is taken from `frames` or else from beside the file."""
    if "OtherTrainingDataset" in annotations.absolute().parts:
        raise InputError(f"{annotations} numbers its frames at the video's own rate, so their times are unknown.")
    root, numbers_in = (frames or annotations.parent).absolute(), lru_cache(16)(_frame_numbers)
    for row in read_records(annotations, _Row):
        last = max(row.videos[0], key=lambda frame: int(frame.stem))
        folder = root / str(last.parent).removeprefix(prefix).lstrip("/")
        numbers = numbers_in(folder, last.suffix)
        if int(last.stem) not in numbers:
            pool.drop("missing or broken video", str(folder), f"It lacks {last.name}.")
        elif len(numbers) < _SHORT_S and int(pool.lot(folder.name), 16) % _ONE_SHORT_VIDEO_IN:
            pool.drop("short online video", str(folder))
        else:
            pool.add(
                "online",
                video=str(folder),
                question=without_placeholder(row.messages[0].content),
                answer=row.messages[1].content.strip(),
                # A still's time is its place in the folder, whether the numbers start at 0 or at 1.
                ask_at=bisect_left(numbers, int(last.stem)),
                labelled_by="TimeChat-Online-139K",
            )
        yield


def _frame_numbers(folder: Path, suffix: str) -> list[int]:
    return sorted(int(path.stem) for path in folder.glob(f"*{suffix}") if path.stem.isdecimal())
