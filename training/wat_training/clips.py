"""A folder of clips and the labels that say what they show."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Literal, Self

from pydantic import BaseModel, Field, ValidationError, model_validator

from wat_pipeline.errors import InputError
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Sample

_SLACK_S = 0.5  # Labels are good to about a second, and frames come once a second.
_HELD_OUT_EVERY = 3


class Event(BaseModel):
    text: str
    spans: list[tuple[float, float]]

    def shows_at(self, second: float) -> bool:
        return any(start - _SLACK_S <= second <= end + _SLACK_S for start, end in self.spans)


class LabelledQuestion(BaseModel):
    question: str
    options: list[str]
    answer: int
    kind: Literal["past", "now", "absent"]
    ask_at: float | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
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


class _Labels(BaseModel):
    clips: list[_ClipLabels] = Field(min_length=1)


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
    path = folder / "labels.json"
    try:
        labels = _Labels.model_validate(json.loads(path.read_bytes()))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}, at {'.'.join(map(str, problem['loc'])) or 'the top'}: {problem['msg']}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from None
    clips = []
    for number, clip in enumerate(labels.clips, 1):
        source = open_source(folder / clip.file)
        frames = [(s.time, s.picture.jpeg()) for s in source.samples() if isinstance(s, Sample)]
        held_out = number % _HELD_OUT_EVERY == 0
        clips.append(Clip(source.path, clip.fixed_camera, clip.events, clip.questions, held_out, frames))
    return clips
