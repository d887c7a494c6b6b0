"""What commands print and write. Results go to standard output, and all else to standard error."""

import json
import math
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from tqdm import tqdm


def printable(text: str, *, lines: bool = False) -> str:
    """Text from a file's name or a model, without the characters that would steer a terminal."""
    return "".join(c if c.isprintable() or (lines and c in "\n\t") else " " for c in text)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def note(message: str) -> None:
    print(f"wat: {printable(message)}", file=sys.stderr)


def print_result(as_json: bool, sentence: str, /, **fields: Any) -> None:
    print(json.dumps(fields, indent=2) if as_json else printable(sentence))


def print_table(rows: Sequence[Sequence[str]]) -> None:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    for row in rows:
        print(printable("  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))).rstrip())


@contextmanager
def progress(label: str) -> Iterator[Callable[[float, float | None], None]]:
    """A bar of seconds watched. It shows only on a terminal, and only once there is something to report."""
    with tqdm(
        desc=printable(label),
        bar_format="{l_bar}{bar}| {n_fmt}/{total_fmt} s [{elapsed}<{remaining}]",
        disable=None,
        leave=False,
        delay=0.01,
    ) as bar:

        def advance(done: float, total: float | None) -> None:
            bar.total = total and math.ceil(max(total, done))
            bar.update(int(done) - bar.n)

        yield advance
