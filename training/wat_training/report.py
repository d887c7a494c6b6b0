"""Benchmark results: figures that carry their counts and intervals, as Markdown or JSON."""

import math
import re
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

_Z = 1.96
_MARKUP = re.compile(r"[\\|<`*]|\](?=\()")


@dataclass(frozen=True)
class Share:
    """A proportion with its 95% Wilson interval."""

    count: int
    total: int
    low: float
    high: float

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Share":
        results = list(outcomes)
        count, total = sum(results), len(results)
        middle = (count + _Z**2 / 2) / (total + _Z**2)
        half = _Z / (total + _Z**2) * math.sqrt(count * (total - count) / max(total, 1) + _Z**2 / 4)
        return cls(count, total, max(0.0, middle - half), min(1.0, middle + half))

    def __str__(self) -> str:
        if not self.total:
            return "none"
        return f"{self.count}/{self.total} = {self.count / self.total:.0%} ({self.low:.0%} to {self.high:.0%})"


@dataclass(frozen=True)
class Score:
    """A percentage with its 95% interval, and how many questions it rests on."""

    percent: float
    low: float
    high: float
    questions: int

    @classmethod
    def of(cls, outcomes: Iterable[bool]) -> "Score":
        share = Share.of(outcomes)
        return cls(100 * share.count / max(share.total, 1), 100 * share.low, 100 * share.high, share.total)

    @classmethod
    def mean(cls, scores: Sequence["Score"]) -> "Score":
        """Each counts the same. Their distances to each bound add in quadrature."""
        percent = statistics.fmean(score.percent for score in scores)
        below = math.hypot(*(score.percent - score.low for score in scores)) / len(scores)
        above = math.hypot(*(score.high - score.percent for score in scores)) / len(scores)
        return cls(percent, percent - below, percent + above, sum(score.questions for score in scores))

    def __str__(self) -> str:
        return f"{self.percent:.2f} ({self.low:.0f} to {self.high:.0f})" if self.questions else "none"


@dataclass(frozen=True)
class Spread:
    """A median with the range of its measurements."""

    median: float
    low: float
    high: float
    count: int

    @classmethod
    def of(cls, values: Sequence[float]) -> "Spread":
        return cls(statistics.median(values), min(values), max(values), len(values))

    def __str__(self) -> str:
        return f"{_number(self.median)} ({_number(self.low)} to {_number(self.high)}, n = {self.count})"


Row = dict[str, str | int | float | Share | Score | Spread]


@dataclass
class Report:
    setup: str
    tables: dict[str, list[Row]] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def as_markdown(self) -> str:
        lines = [_cell(self.setup)]
        for title, rows in self.tables.items():
            columns = list(dict.fromkeys(column for row in rows for column in row))
            cells: list[Sequence[object]] = [
                columns,
                ["---"] * len(columns),
                *([row.get(c, "") for c in columns] for row in rows),
            ]
            lines += ["", f"{title}:", "", *(f"| {' | '.join(map(_cell, row))} |" for row in cells)]
        return "\n".join(lines)


def _cell(value: object) -> str:
    """A name from a user's file can neither break the table nor steer a terminal."""
    text = _number(value) if isinstance(value, float) else str(value)
    return _MARKUP.sub(r"\\\g<0>", "".join(c if c.isprintable() else " " for c in text))


def _number(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
