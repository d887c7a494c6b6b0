"""Scores a model on the examples that it does not train on, and says whether training helped."""

import json
import math
import statistics
from collections.abc import Sequence
from dataclasses import asdict, dataclass

import torch

from wat_training.learning import team
from wat_training.learning.lessons import Lesson
from wat_training.learning.student import Student
from wat_training.outcome import Verdict

_STANDARD_ERRORS = 2
_FEWEST_EXAMPLES = 5


@dataclass(frozen=True)
class Scores:
    """One for each example that it applies to."""

    found: list[bool]
    answer_losses: list[float]

    def to_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: str) -> "Scores":
        return cls(**json.loads(text))


@torch.no_grad()
def validate(student: Student, lessons: Sequence[Lesson], *, with_answers: bool) -> Scores:
    # Sharded workers must make equally many passes, so the last round is filled up with repeats.
    padded = [*lessons, *[lessons[0]] * (-len(lessons) % team.size())]
    recalls = map(student.recall, team.share(padded))
    own = [(recall.found, float(student.answer_loss(recall)) if with_answers else None) for recall in recalls]
    marks = team.collect(own)[: len(lessons)]
    return Scores([found for found, _ in marks if found is not None], [loss for _, loss in marks if loss is not None])


def verdict(before: Scores, after: Scores) -> Verdict:
    """Better only if no measure fell, and one rose by more than chance explains."""
    retrieval = [float(new - old) for old, new in zip(before.found, after.found, strict=True)]
    answering = [old - new for old, new in zip(before.answer_losses, after.answer_losses, strict=True)]
    if not (sum(retrieval) >= 0 and sum(answering) >= 0):
        return "worse"
    return "better" if _is_clear(retrieval) or _is_clear(answering) else "no clear change"


def _is_clear(gains: Sequence[float]) -> bool:
    if len(gains) < _FEWEST_EXAMPLES:
        return False
    return statistics.fmean(gains) > _STANDARD_ERRORS * statistics.stdev(gains) / math.sqrt(len(gains))
