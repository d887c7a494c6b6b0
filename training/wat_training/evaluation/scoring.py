"""What a benchmark's scoring consists of, and the strict rule that is reported beside each official one."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TypeVar

from wat_training.evaluation.queries import Query, Reply
from wat_training.report import Score

Item = TypeVar("Item")
Key = TypeVar("Key", bound=Hashable)

Answered = tuple[Query, Reply]
Rule = Callable[[Query, Reply], bool | None]
"""Whether a reply is right. None takes the question out of the denominator."""

WAT, BASE_MODEL = "published: WAT", "published: its base model"

_PREAMBLE = r"\W*(?i:(the )?answer( is)?\W+)?"
_SET_OFF = r"(\W*$|[.:;!)]\s|,\s(?![A-E]\b))"  # "A, C" is a hedge.


def pooled(answers: Sequence[Answered], rule: Rule) -> Score:
    return Score.of(mark for answer in answers if (mark := rule(*answer)) is not None)


def mean_of_tasks(answers: Sequence[Answered], rule: Rule) -> Score:
    return Score.mean([pooled(part, rule) for part in grouped(answers, lambda answer: answer[0].task).values()])


def mean_of_groups(answers: Sequence[Answered], rule: Rule) -> Score:
    return Score.mean([mean_of_tasks(part, rule) for part in grouped(answers, lambda answer: answer[0].group).values()])


@dataclass(frozen=True)
class Figure:
    """One of the numbers that a benchmark is known by."""

    name: str
    covers: Callable[[Query], bool]
    average: Callable[[Sequence[Answered], Rule], Score] = pooled
    questions: int | None = None
    """How many it covers in the whole benchmark."""
    published: Mapping[str, float] = field(default_factory=dict)


@dataclass(frozen=True)
class Scoring:
    official: Rule
    figures: Sequence[Figure]
    """The headline first."""

    def covered(self, answers: Sequence[Answered]) -> list[tuple[Figure, list[Answered]]]:
        """The figures that any of the answers count towards, with those answers."""
        parts = ((figure, [answer for answer in answers if figure.covers(answer[0])]) for figure in self.figures)
        return [(figure, part) for figure, part in parts if part]


def strict(query: Query, reply: Reply) -> bool:
    """The reply opens with the answer, set off from anything that follows. No question leaves the denominator."""
    opening = f"{_PREAMBLE}(?i:{re.escape(query.truth)}){_SET_OFF}"
    return bool(query.truth and re.match(opening, reply.text or "")) and query.is_in_time(reply)


def grouped(items: Iterable[Item], key: Callable[[Item], Key]) -> dict[Key, list[Item]]:
    groups = defaultdict(list)
    for item in items:
        groups[key(item)].append(item)
    return dict(groups)
