"""A training set is a folder with train.jsonl and validation.jsonl. Each line is one of these."""

import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import BaseModel, ConfigDict, Field, model_validator

from wat_pipeline.thinking.question import Question, check_text
from wat_training.records import read_records

Split = Literal["train", "validation"]
SPLITS: tuple[Split, ...] = ("train", "validation")
Second = Annotated[float, Field(ge=0, allow_inf_nan=False)]

_MOST_ANSWER_CHARACTERS = 8000


class Example(BaseModel):
    """A question about a video, with its answer. docs/training.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True)

    video: str = Field(min_length=1)
    question: str
    options: tuple[str, ...] = ()
    answer: str
    ask_at: Second | None = None
    evidence: tuple[tuple[Second, Second], ...] = ()
    source: str | None = None
    kind: str | None = None
    labelled_by: str | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        Question(self.question, self.options)
        check_text(self.answer, "answer", _MOST_ANSWER_CHARACTERS)
        if self.options and self.answer not in self.options:
            raise ValueError("answer must be the text of one of the options")
        if not all(start <= min(end, self.moment) for start, end in self.evidence):
            raise ValueError("each span of evidence must be [start, end], and start no later than ask_at")
        return self

    @property
    def moment(self) -> float:
        return math.inf if self.ask_at is None else self.ask_at


def read_examples(path: Path) -> Iterator[Example]:
    """With each video's path, which may be relative to the file, made absolute."""
    for example in read_records(path, Example):
        yield example.model_copy(update={"video": os.path.normpath(path.absolute().parent / example.video)})


def split_file(folder: Path, split: Split) -> Path:
    return folder / f"{split}.jsonl"
