"""A sitting is one video with all its questions: the unit that a worker takes, and that a run resumes from."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from pydantic import BaseModel

from wat_pipeline.errors import InputError
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_training.evaluation.digests import stamp
from wat_training.evaluation.queries import Query, Reply
from wat_training.evaluation.scoring import grouped
from wat_training.evaluation.viewer import Samples


@dataclass(frozen=True, eq=False)
class Sitting:
    queries: Sequence[Query]
    fingerprint: str
    """Changes whenever the footage does."""
    samples: Samples


class Transcript(BaseModel):
    """What came of a sitting."""

    replies: list[Reply]
    """In the order of its queries."""
    damaged_frames: int = 0
    setup: str = ""
    """The models and hardware, in words."""
    method: str = ""
    """A digest of everything but the sitting that decided the replies."""


def find_videos(queries: Iterable[Query], folder: Path) -> list[Sitting]:
    """One sitting for each file. A video that is not there gets one too, which will say so."""
    sittings = []
    for path, about in grouped(queries, partial(_place, folder.expanduser().absolute())).items():
        if len(names := sorted({query.video for query in about})) > 1:
            raise InputError(f"{path} would stand for both {names[0]} and {names[1]}. Run each with its own --videos.")
        sittings.append(Sitting(about, stamp(path), partial(_samples, path)))
    return sittings


def _place(folder: Path, query: Query) -> Path:
    paths = [folder / place for place in query.places]
    return next(filter(os.path.exists, paths), paths[0])


def _samples(path: Path) -> Iterator[Sample | Unreadable]:
    return open_source(path).samples()
