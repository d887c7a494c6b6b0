"""What every benchmark needs: a throwaway watcher, a stopwatch and a line about the machine."""

import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from importlib.metadata import version
from typing import Any, TypeVar

from wat_pipeline.watcher import Watcher
from wat_training.report import Report

PAPER = "paper (untrained)"

Result = TypeVar("Result")


@contextmanager
def scratch_watcher(profile: str = "default", **settings: Any) -> Iterator[Watcher]:
    with tempfile.TemporaryDirectory() as folder, Watcher(profile=profile, data_dir=folder, **settings) as watcher:
        yield watcher


def stopwatch(work: Callable[..., Result], *arguments: Any) -> tuple[Result, float]:
    started = time.perf_counter()
    return work(*arguments), time.perf_counter() - started


def new_report(watcher: Watcher) -> Report:
    models = watcher.models
    libraries = ", ".join(f"{name} {version(name)}" for name in ("torch", "transformers"))
    return Report(f"{models.hardware}; {libraries}; {models.vlm_name}; {models.siglip.name}")
