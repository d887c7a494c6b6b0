"""`wat bench fleet`: what Kafka and Ray cost, what one keeper holds, and how soon a dead one is replaced."""

import tempfile
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack, closing, suppress
from pathlib import Path
from typing import Any

import psutil

from wat_pipeline.settings import load_settings
from wat_services.bench import keeping
from wat_services.bench.footage import EPOCH, busy_camera
from wat_services.bench.rig import new_report, scratch_watcher, stopwatch
from wat_services.bench.server import running_server
from wat_services.broker.records import CAPTURED_AT, Record, write_time
from wat_services.broker.sender import Sender
from wat_services.client import Client, UnavailableError
from wat_services.sandbox import parts
from wat_training.clips import Clip
from wat_training.report import Report, Row, Spread

_STREAMS = 4
_BEFORE_A_KILL = 60


def run(clips: Sequence[Clip], frames: int, streams: int, repeats: int) -> Report:
    pictures = [shot.jpeg for shot in busy_camera(clips, frames // _STREAMS)]
    with tempfile.TemporaryDirectory(prefix="wat-") as name, ExitStack() as stack, scratch_watcher() as watcher:
        folder, report, shared = Path(name), new_report(watcher), dict[str, Any]()
        for program, settings in (parts.broker(folder / "kafka"), parts.object_store(folder / "minio")):
            stack.enter_context(program)
            shared |= settings

        def place(name: str) -> dict[str, Any]:
            return shared | {"kafka_topic": name, "s3_url": f"{shared['s3_url']}/{name}", "kafka_partitions": _STREAMS}

        def alone(turn: int) -> float:
            timed = [(picture, EPOCH + second) for second, picture in enumerate(pictures)]
            return stopwatch(lambda: [watcher.add_frames(f"{turn} {n}", timed) for n in range(_STREAMS)])[1]

        report.tables["Unchanged 720p frames per second"] = keeping.unchanged(place, clips, 10 * frames, repeats)
        report.tables["One keeper, 768 entries a stream"] = keeping.crowded(place, clips, streams)
        head, cluster = parts.ray_head(folder)
        with head, running_server(folder / "gateway", ["--fleet"], place("fleet") | cluster) as server:
            with closing(Sender(load_settings(**place("fleet")))) as sender:
                report.tables["Frames watched per second"] = _rates(alone, server.client, sender, pictures, repeats)
                waits = [_kill(head.pid, server.client, sender, pictures, turn) for turn in range(repeats)]
                report.tables["The only keeper, killed"] = [{"seconds until all streams answer": Spread.of(waits)}]
            server.stop()
    return report


def _rates(
    alone: Callable[[int], float], client: Client, sender: Sender, pictures: Sequence[bytes], repeats: int
) -> list[Row]:
    """The two take turns, after one that warms them up."""
    turns = [
        (alone(turn), stopwatch(_watch, client, sender, f"rate {turn}", pictures)[1]) for turn in range(repeats + 1)
    ]
    one, fleet = (Spread.of([_STREAMS * len(pictures) / s for s in column]) for column in zip(*turns[1:], strict=True))
    return [{"one process": one, "the fleet": fleet, "ratio": fleet.median / one.median}]


def _watch(client: Client, sender: Sender, label: str, pictures: Sequence[bytes]) -> Mapping[str, float]:
    """Returns when the streams have all been watched, with the time of each one's last frame."""
    names, last = [f"{label} {number}" for number in range(_STREAMS)], EPOCH + len(pictures) - 1
    client.apply_streams({name: {} for name in names})
    sender.deliver(
        [
            Record(name.encode(), picture, {CAPTURED_AT: write_time(EPOCH + second)})
            for second, picture in enumerate(pictures)
            for name in names
        ]
    )
    for name in names:
        while client.get_stream(name).status.last_frame_time < last:
            time.sleep(0.2)
    return dict.fromkeys(names, last)


def _kill(head: int | None, client: Client, sender: Sender, pictures: Sequence[bytes], turn: int) -> float:
    """The seconds until every stream gives a whole answer from all that it had, unsaved frames included."""
    watched = _watch(client, sender, f"kill {turn}", pictures[: _BEFORE_A_KILL // _STREAMS])
    for process in psutil.Process(head).children(recursive=True):
        with suppress(psutil.NoSuchProcess):
            if ":Keeper" in " ".join(process.cmdline()):
                process.kill()
    killed_at = time.monotonic()
    for name, last in watched.items():
        while True:
            with suppress(UnavailableError):
                if client.ask(name, "Is anyone there now?", ["Yes", "No"]).as_of == last:
                    break
    return time.monotonic() - killed_at
