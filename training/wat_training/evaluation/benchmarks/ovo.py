"""OVO-Bench (Li, Niu et al., 2025): real-time perception, backward tracing and forward responding."""

import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any, Literal, Self

from pydantic import BaseModel, Field, RootModel, model_validator

from wat_pipeline.errors import InputError
from wat_pipeline.thinking.question import LETTERS
from wat_training.evaluation.benchmarks.fields import Options, Seconds, Text, inside_the_folder
from wat_training.evaluation.queries import NO, YES, Choice, Query, Reply, YesNo
from wat_training.evaluation.scoring import WAT, Answered, Figure, Scoring, mean_of_groups
from wat_training.records import read_records

_ChoiceTask = Literal["OCR", "ACR", "ATR", "STU", "FPD", "OJR", "EPM", "ASI", "HLD"]
_GROUPS = {
    **dict.fromkeys(("OCR", "ACR", "ATR", "STU", "FPD", "OJR"), "real-time"),
    **dict.fromkeys(("EPM", "ASI", "HLD"), "backward"),
    **dict.fromkeys(("REC", "SSR", "CRR"), "forward"),
}


class _Moment(BaseModel):
    realtime: Seconds
    response: str | None = None
    """In a file of a model's outputs."""


class _CountMoment(_Moment):
    count: int


class _YesNoMoment(_Moment):
    type: Literal[0, 1]

    @property
    def truth(self) -> str:
        return YES if self.type else NO


class _StepMoment(_YesNoMoment):
    step: Text


class _Row(BaseModel):
    id: int
    video: Text
    task: str

    def where(self, realtime: float, clip: str = "") -> dict[str, Any]:
        """The source video comes first, since it is watched once for all its questions."""
        places = (f"src_videos/{self.video}", self.video, f"chunked_videos/{self.id}{clip}.mp4")
        group = _GROUPS[self.task]
        return {"video": self.video, "places": places, "group": group, "task": self.task, "at": math.ceil(realtime)}


class _ChoiceRow(_Row):
    """Its `answer` often disagrees with `gt`, which is what counts."""

    task: _ChoiceTask
    realtime: Seconds
    question: Text
    options: Options
    gt: int

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.gt not in range(len(self.options)):
            raise ValueError("gt must be an index into options, from 0")
        return self

    def queries(self) -> Iterator[Query]:
        yield Choice(
            **self.where(self.realtime), text=self.question, options=tuple(self.options), truth=LETTERS[self.gt]
        )


class _RepetitionRow(_Row):
    task: Literal["REC"]
    activity: Text
    test_info: list[_CountMoment]

    def queries(self) -> Iterator[Query]:
        text = f"How many times so far was this done: {self.activity}? Reply with one number, in digits."
        for at, moment in enumerate(self.test_info):
            yield Query(**self.where(moment.realtime, f"_{at}"), text=text, truth=str(moment.count))


class _StepRow(_Row):
    task: Literal["SSR"]
    test_info: list[_StepMoment]

    def queries(self) -> Iterator[Query]:
        for at, moment in enumerate(self.test_info):
            text = f"Is this step being carried out right now: {moment.step}?"
            yield YesNo(**self.where(moment.realtime, f"_{at}"), text=text, truth=moment.truth)


class _ClueRow(_Row):
    task: Literal["CRR"]
    question: Text
    test_info: list[_YesNoMoment]

    def queries(self) -> Iterator[Query]:
        text = f"Someone asks: {self.question}\nDo the frames up to now show enough to answer that?"
        for at, moment in enumerate(self.test_info):
            yield YesNo(**self.where(moment.realtime, f"_{at}"), text=text, truth=moment.truth)


class _ChoiceOutput(_Row):
    task: _ChoiceTask
    response: str | None
    ground_truth: Text


class _ForwardOutput(RootModel[_RepetitionRow | _StepRow | _ClueRow]):
    root: _RepetitionRow | _StepRow | _ClueRow = Field(discriminator="task")


class _Annotation(RootModel[_ChoiceRow | _RepetitionRow | _StepRow | _ClueRow]):
    root: _ChoiceRow | _RepetitionRow | _StepRow | _ClueRow = Field(discriminator="task")

    @model_validator(mode="after")
    def _check(self) -> Self:
        inside_the_folder(self.root.video)  # Not so in outputs, which hold the paths of the machine that made them.
        return self


def read(path: Path) -> Iterator[Query]:
    for row in read_records(path, _Annotation):
        yield from row.root.queries()


def read_outputs(paths: Sequence[Path]) -> list[Answered]:
    """Any model's outputs, as the benchmark's own code saves them. They are judged by the truths saved with them."""
    if not (answers := [answer for path in dict.fromkeys(paths) for answer in _outputs(path)]):
        raise InputError(f"{paths[0]} holds no outputs under realtime, backward or forward.")
    return answers


def _outputs(path: Path) -> Iterator[Answered]:
    for key in ("realtime", "backward"):
        for row in read_records(path, _ChoiceOutput, under=key):
            yield Query(**row.where(0), text="", truth=row.ground_truth), Reply(text=row.response)
    for forward in read_records(path, _ForwardOutput, under="forward"):
        for query, moment in zip(forward.root.queries(), forward.root.test_info, strict=True):
            yield query, Reply(text=moment.response)


def _official(query: Query, reply: Reply) -> bool:
    text = reply.text or ""
    if query.task == "REC":
        return "".join(re.findall(r"\d", text)) == query.truth
    return query.truth in text or text == query.truth[0]


def _figure(name: str, questions: int, group: str | None = None, without: str | None = None) -> Figure:
    return Figure(name, lambda query: group in (None, query.group) and query.task != without, mean_of_groups, questions)


SCORING = Scoring(
    _official,
    [
        Figure("overall", lambda query: True, mean_of_groups, 3035, {WAT: 55.2}),
        _figure("real-time", 837, "real-time"),
        _figure("backward", 631, "backward"),
        _figure("forward", 1567, "forward"),
        # Every HLD answer is "Unable to answer", an option that no other task has.
        _figure("overall without HLD", 2849, without="HLD"),
        _figure("backward without HLD", 445, "backward", without="HLD"),
    ],
)
