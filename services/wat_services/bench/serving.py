"""`wat bench serve`: what gRPC costs, how many cameras one machine holds, and what a crash loses."""

import tempfile
import time
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from tqdm import tqdm

from wat_pipeline.watcher import Watcher
from wat_services.bench.crashes import crashes
from wat_services.bench.footage import EPOCH, busy_camera, idle_camera, write_stills
from wat_services.bench.rig import new_report, scratch_watcher, stopwatch
from wat_services.bench.server import running_server
from wat_services.client import Client
from wat_training.clips import Clip
from wat_training.evaluation.shots import Shot, one_stream, timed
from wat_training.report import Report, Row, Spread

_REPEATS = 3
_REQUEST_FRAMES = 100
_IDLE_CYCLE = 100


def run(clips: Sequence[Clip], cameras: int, seconds: int, kills: int) -> Report:
    questions = [asked.question for clip in clips for asked in clip.questions if asked.kind == "past"]
    idle, busy = idle_camera(clips, 3 * _IDLE_CYCLE), busy_camera(clips, _IDLE_CYCLE)
    with tempfile.TemporaryDirectory() as name, scratch_watcher() as watcher:
        folder, report = Path(name), new_report(watcher)
        with running_server(folder / "load") as server:
            client = server.client
            report.tables["Frames watched per second"] = _rates(watcher, client, {"busy": busy, "idle": idle})
            past = timed(one_stream(clips)[::4], EPOCH)
            watcher.add_frames("past", past)
            _send(client, "past", past)
            report.tables["Seconds to the first token, features cached"] = _first_tokens(watcher, client, questions[:9])
        for title, rainy in (("idle 90% of the time", 0), ("with rain on half of them", cameras // 2)):
            # The offsets keep the cameras from all waking at once.
            sources = [
                write_stills(
                    folder / f"{rainy}-{n}", busy if n < rainy else idle[:_IDLE_CYCLE], n * _IDLE_CYCLE // cameras
                )
                for n in range(cameras)
            ]
            report.tables[f"{cameras} cameras at 1 frame/s, {title}"] = _load(
                folder / f"cameras-{rainy}", sources, rainy, past, questions, seconds
            )
        report.tables["Killed at random moments"] = [crashes(folder / "crashes", busy, kills)]
    return report


def _send(client: Client, stream: str, frames: Sequence[tuple[bytes, float]]) -> None:
    for start in range(0, len(frames), _REQUEST_FRAMES):
        client.add_frames(stream, frames[start : start + _REQUEST_FRAMES])


def _rates(watcher: Watcher, client: Client, workloads: dict[str, list[Shot]]) -> list[Row]:
    warm_up = timed(workloads["busy"][:8], EPOCH)
    watcher.add_frames("warm-up", warm_up)
    _send(client, "warm-up", warm_up)
    client.ask("warm-up", "Are the models loaded?")
    rows: list[Row] = []
    for workload, shots in workloads.items():
        frames, direct, served = timed(shots, EPOCH), [], []
        for stream in (f"{workload} {repeat}" for repeat in range(_REPEATS)):
            direct.append(len(frames) / stopwatch(watcher.add_frames, stream, frames)[1])
            served.append(len(frames) / stopwatch(_send, client, stream, frames)[1])
        rows.append({"camera": workload, **_compare(direct, served)})
    return rows


def _first_tokens(watcher: Watcher, client: Client, questions: Sequence[str]) -> list[Row]:
    direct, served = [], []
    for question in questions:
        direct.append([_direct_first_token(watcher, question) for _ in range(2)][1])
        served.append([_served_times(client, question)[0] for _ in range(2)][1])
    return [_compare(direct, served)]


def _compare(direct: Sequence[float], served: Sequence[float]) -> Row:
    python, grpc = Spread.of(direct), Spread.of(served)
    return {"Python": python, "gRPC": grpc, "ratio": grpc.median / python.median}


def _direct_first_token(watcher: Watcher, question: str) -> float:
    moments = [time.perf_counter()]
    watcher.ask("past", question, on_text=lambda piece: moments.append(time.perf_counter()))
    return [*moments, time.perf_counter()][1] - moments[0]


def _served_times(client: Client, question: str) -> tuple[float, float]:
    """To the first token, and to the end."""
    started = time.perf_counter()
    moments = [time.perf_counter() - started for _ in client.ask_steps("past", question)]
    return moments[1], moments[-1]


def _load(
    data_dir: Path,
    sources: Sequence[Path],
    rainy: int,
    past: Sequence[tuple[bytes, float]],
    questions: Sequence[str],
    seconds: int,
) -> list[Row]:
    names = [f"camera {number}" for number in range(len(sources))]
    with running_server(data_dir, [f"{name}={source}" for name, source in zip(names, sources, strict=True)]) as server:
        client, asked = server.client, questions[:3]
        for name in names:
            client.pause_stream(name)
        _send(client, "past", past)
        unloaded = [[_served_times(client, question) for _ in range(2)][1] for question in asked]
        before = {name: client.resume_stream(name).status.counters for name in names}

        lags: dict[int, list[float]] = defaultdict(list)
        slowdowns: dict[int, list[float]] = defaultdict(list)
        started = time.monotonic()
        for turn in tqdm(range(seconds // 5), f"{len(names)} cameras", disable=None, leave=False):
            time.sleep(max(0, started + 5 * (turn + 1) - time.monotonic()))
            statuses = {stream.settings.name: stream.status for stream in client.list_streams(page_size=500).streams}
            lags[3 * turn // (seconds // 5)].append(max(statuses[name].lag for name in names))
            for part, took in enumerate(_served_times(client, asked[turn % len(asked)])):
                slowdowns[part].append(took / unloaded[turn % len(asked)][part])
        shed = [statuses[name].counters.shed - before[name].shed for name in names]
    rows: list[Row] = [{"measure": f"worst lag in third {n + 1}, s", "value": Spread.of(lags[n])} for n in lags]
    return [
        *rows,
        {"measure": "first token, against unloaded", "value": Spread.of(slowdowns[0])},
        {"measure": "whole answer, against unloaded", "value": Spread.of(slowdowns[1])},
        {"measure": "frames shed by quiet cameras", "value": sum(shed[rainy:])},
        {"measure": "frames shed by rainy cameras", "value": sum(shed[:rainy])},
    ]
