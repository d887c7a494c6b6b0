"""Video-MME (Fu et al., 2025), without subtitles. Questions come at the end of the video."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from pydantic import Field

from wat_training.evaluation.benchmarks.fields import Lettered, Text, VideoName
from wat_training.evaluation.queries import Choice, Query, Reply
from wat_training.evaluation.scoring import BASE_MODEL, WAT, Figure, Scoring
from wat_training.records import read_records


class _Row(Lettered):
    file: VideoName = Field(alias="videoID")
    duration: Literal["short", "medium", "long"]
    task_type: Text
    question: Text


def read(path: Path) -> Iterator[Query]:
    for row in read_records(path, _Row):
        yield Choice(
            video=row.file,
            places=tuple(f"{top}{row.file}.{kind}" for top in ("data/", "") for kind in ("mp4", "MP4", "mkv")),
            group=row.duration,
            task=row.task_type,
            text=row.question,
            options=tuple(row.options),
            truth=row.answer,
        )


def _official(query: Query, reply: Reply) -> bool | None:
    letter = re.search("[A-D]", re.sub("Answer|Best", "", reply.text or ""))  # The capitals of stock openings.
    return letter[0] == query.truth if letter else None


SCORING = Scoring(
    _official,
    [
        Figure("overall", lambda query: True, questions=2700, published={WAT: 62.4, BASE_MODEL: 63.2}),
        Figure("short", lambda query: query.group == "short", questions=900),
        Figure("medium", lambda query: query.group == "medium", questions=900),
        Figure("long", lambda query: query.group == "long", questions=900, published={WAT: 50.8, BASE_MODEL: 50.4}),
    ],
)
