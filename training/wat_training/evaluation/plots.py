"""Draws a table of scores as bars."""

from collections.abc import Sequence
from pathlib import Path

from matplotlib.figure import Figure

from wat_training.report import Row, Score

_BAND = 0.8  # Of the distance between rows.


def plot(rows: Sequence[Row], label: str, columns: Sequence[str], path: Path) -> None:
    """A band for each row, with a bar for each of the columns that it fills."""
    columns = [column for column in columns if any(column in row for row in rows)]
    figure = Figure(figsize=(8, 1.4 + len(rows) * (0.12 + 0.14 * len(columns))), layout="constrained")
    axes, height = figure.subplots(), _BAND / len(columns)
    for number, column in enumerate(columns):
        offset = (number + 0.5) * height - _BAND / 2
        cells = {at + offset: row[column] for at, row in enumerate(rows) if column in row}
        scores = {y: cell for y, cell in cells.items() if isinstance(cell, Score) and cell.questions}
        widths = {y: cell for y, cell in cells.items() if isinstance(cell, float)}
        widths |= {y: score.percent for y, score in scores.items()}
        axes.barh(list(widths), list(widths.values()), height, label=column)
        axes.hlines(list(scores), [s.low for s in scores.values()], [s.high for s in scores.values()], "black", lw=0.8)
    axes.set_yticks(range(len(rows)), [str(row[label]) for row in rows], parse_math=False)
    axes.set(xlim=(0, 100), ylim=(len(rows) - 0.5, -0.5), xlabel="Percent right, with 95% intervals")
    axes.spines[["top", "right"]].set_visible(False)
    figure.legend(loc="outside upper center", ncols=len(columns), frameon=False)
    figure.savefig(path, dpi=150)
