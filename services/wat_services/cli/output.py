"""What commands print and write. Results go to standard output, and all else to standard error."""

import json
import math
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

from wat_pipeline.results import Frame


def printable(text: str, *, lines: bool = False) -> str:
    """Text from a file's name or a model, without the characters that would steer a terminal."""
    return "".join(c if c.isprintable() or (lines and c in "\n\t") else " " for c in text)


def print_json(document: Any) -> None:
    print(json.dumps(document, indent=2))


def note(message: str) -> None:
    print(f"wat: {printable(message)}", file=sys.stderr)


def save_frames(frames: Sequence[Frame], folder: Path, label: str) -> list[Path]:
    paths = []
    for frame in frames:
        stem = re.sub(r"\W+", "_", label)[:60]
        paths.append(folder / f"{stem}-{frame.time:08.2f}s.jpg")
        paths[-1].write_bytes(frame.jpeg)
    return paths


@contextmanager
def progress(label: str) -> Iterator[Callable[[float, float | None], None]]:
    """A bar of seconds watched. It shows only on a terminal, and only once there is something to report."""
    with tqdm(desc=printable(label), unit="s", disable=None, leave=False, delay=0.01) as bar:

        def advance(done: float, total: float | None) -> None:
            bar.total = total and math.ceil(max(total, done))
            bar.update(int(done) - bar.n)

        yield advance
