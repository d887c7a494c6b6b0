"""A folder of clips and the labels that say what they show."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, model_validator

from wat_pipeline.errors import InputError
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Sample
from wat_pipeline.thinking.question import Question, check_text
from wat_training.records import read_records

LABEL_SLACK_S = 0.5  # Labels are good to about a second, and frames come once a second.
_HELD_OUT_EVERY = 3


class Event(BaseModel):
    text: str
    spans: list[tuple[float, float]]

    @model_validator(mode="after")
    def _check(self) -> Self:
        check_text(self.text, "text")
        return self

    def shows_at(self, second: float) -> bool:
        return any(start - LABEL_SLACK_S <= second <= end + LABEL_SLACK_S for start, end in self.spans)


class LabelledQuestion(BaseModel):
    question: str
    options: list[str]
    answer: int
    kind: Literal["past", "now", "absent"]
    ask_at: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        Question(self.question, self.options)
        if self.answer not in range(len(self.options)):
            raise ValueError("answer must be an index into options, from 0")
        if self.kind == "now" and self.ask_at is None:
            raise ValueError("a question about now needs ask_at")
        return self


class _ClipLabels(BaseModel):
    file: str
    fixed_camera: bool = False
    events: list[Event] = []
    questions: list[LabelledQuestion] = []


@dataclass(frozen=True, eq=False)
class Clip:
    path: Path
    fixed_camera: bool
    events: list[Event]
    questions: list[LabelledQuestion]
    held_out: bool
    """Every third clip, on which nothing may be tuned."""
    frames: list[tuple[float, bytes]]
    """One a second."""


def load_clips(folder: Path) -> list[Clip]:
    return [with_frames(clip) for clip in read_labels(folder)]


def read_labels(folder: Path) -> list[Clip]:
    """The clips without their frames."""
    path = folder if folder.is_file() else folder / "labels.json"
    clips = [
        Clip(path.parent / row.file, row.fixed_camera, row.events, row.questions, number % _HELD_OUT_EVERY == 0, [])
        for number, row in enumerate(read_records(path, _ClipLabels, under="clips"), 1)
    ]
    if not clips:
        raise InputError(f'{path} labels no clips. It should hold {{"clips": [...]}}.')
    return clips


def with_frames(clip: Clip) -> Clip:
    source = open_source(clip.path)
    frames = [(s.time, s.picture.jpeg()) for s in source.samples() if isinstance(s, Sample)]
    if not frames:
        raise InputError(f"{source.path} has no readable frame.")
    return replace(clip, path=source.path, frames=frames)
