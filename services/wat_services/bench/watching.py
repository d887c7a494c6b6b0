"""`wat bench watch`: frames watched per second, from encoded input to durable memory."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from functools import partial

from tqdm import tqdm

from wat_pipeline.watcher import Watcher
from wat_services.bench.footage import busy_camera, idle_camera
from wat_services.bench.rig import PAPER, new_report, scratch_watcher, stopwatch
from wat_training.clips import Clip
from wat_training.evaluation.shots import Shot, timed
from wat_training.report import Report, Row, Spread

_STOCK = f"{PAPER}, stock kernels"
_PAPER_FRAMES = 24  # It has no gate, so any frames cost it the same.

Workload = Callable[[Watcher, int | None], object]
"""Watches into the stream "bench", stopping after the given number of frames."""


def run(clips: Sequence[Clip], repeats: int) -> Report:
    longest = max(clips, key=lambda clip: len(clip.frames))
    workloads: dict[str, Workload] = {
        "Every frame changing": partial(_add, busy_camera(clips, 160)),
        "Idle 90% of the time, with sensor noise": partial(_add, idle_camera(clips, 600)),
        f"The video file {longest.path.name}": partial(_watch, longest),
    }
    rates: dict[tuple[str, str], list[float]] = defaultdict(list)
    admitted: dict[tuple[str, str], str] = {}
    with ExitStack() as stack:
        watchers = {
            "default": stack.enter_context(scratch_watcher()),
            _STOCK: stack.enter_context(scratch_watcher("paper", fast_kernels=False)),
            f"{PAPER}, default's kernels": stack.enter_context(scratch_watcher("paper")),
        }
        for watcher in watchers.values():
            watcher.add_frames("warm-up", timed(busy_camera(clips, 8)))
        # The methods take turns, so that a slow spell of the machine falls on all of them.
        turns = [(title, method) for _ in range(repeats) for title in workloads for method in watchers]
        for title, method in tqdm(turns, "Timing", disable=None, leave=False):
            watcher = watchers[method]
            _, seconds = stopwatch(workloads[title], watcher, None if method == "default" else _PAPER_FRAMES)
            counters = watcher.counters("bench")
            frames = counters.admitted + counters.repeated
            rates[title, method].append(frames / seconds)
            admitted[title, method] = f"{counters.admitted} of {frames}"
            watcher.delete("bench")

    report = new_report(watchers["default"])
    for title in workloads:
        stock = Spread.of(rates[title, _STOCK]).median
        rows: list[Row] = []
        for method in watchers:
            rate = Spread.of(rates[title, method])
            rows.append(
                {"method": method, "admitted": admitted[title, method], "frames/s": rate, "ratio": rate.median / stock}
            )
        report.tables[title] = rows
    return report


def _add(shots: Sequence[Shot], watcher: Watcher, frames: int | None) -> None:
    watcher.add_frames("bench", timed(shots[:frames]))


def _watch(clip: Clip, watcher: Watcher, frames: int | None) -> None:
    watcher.watch("bench", clip.path, until=frames and frames - 1)
