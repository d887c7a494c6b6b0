"""Remembers the files that the command line was asked about, so that each is watched only once."""

import hashlib
import os
import shutil
from contextlib import suppress
from pathlib import Path

from wat_pipeline.results import Watched
from wat_pipeline.watcher import Watcher
from wat_pipeline.watching.footage import OnProgress


def remember(watcher: Watcher, path: Path, at: float | None, on_progress: OnProgress) -> tuple[str, Watched]:
    """The stream that holds the file as it would be after watching up to `at`, once cut off there."""

    def watch(*variant: object) -> tuple[str, Watched]:
        stream = hashlib.sha256(ascii((str(path.resolve()), watcher.recipe, *variant)).encode()).hexdigest()[:12]
        return stream, watcher.watch(stream, path, until=at, on_progress=on_progress)

    stream, watched = watch()
    if at is not None and watched.end > at and watcher.counters(stream).evicted:
        stream, watched = watch(at)  # Later frames have pushed out some that were still held then.
    _trim(watcher.folder(stream), watcher.settings.file_cache)
    return stream, watched


def _trim(current: Path, budget_bytes: int) -> None:
    """Drop the memories asked about longest ago. Their files can always be watched again."""
    with suppress(OSError):  # Another command may be trimming or writing too, and the next one will finish.
        os.utime(current)
        used = 0
        for folder in sorted(current.parent.glob("*/"), key=lambda folder: -folder.stat().st_mtime):
            used += sum(file.stat().st_size for file in folder.iterdir())
            if used > budget_bytes and folder != current:
                shutil.rmtree(folder)
