"""Benchmark results: figures that carry their counts and intervals, as Markdown or JSON."""

import math
import statistics
from collections.abc import Iterable, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

_Z = 1.96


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


Row = dict[str, str | int | float | Share | Spread]


@dataclass
class Report:
    setup: str
    tables: dict[str, list[Row]] = field(default_factory=dict)

    def as_json(self) -> dict[str, Any]:
        return asdict(self)

    def as_markdown(self) -> str:
        lines = [self.setup]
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
    return _number(value) if isinstance(value, float) else str(value)


def _number(value: float) -> str:
    return f"{value:.3g}" if value < 1000 else f"{value:,.0f}"
