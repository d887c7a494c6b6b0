"""`wat publish`."""

import os
import signal
import threading
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Annotated

import typer

from wat_pipeline.errors import InputError
from wat_services.cli import options as flag
from wat_services.cli.extras import needing
from wat_services.cli.output import note, print_result
from wat_services.cli.serve import SOURCES, named_sources
from wat_services.cli.times import moment

if TYPE_CHECKING:
    from wat_pipeline.sources.pictures import Sample, Unreadable
    from wat_services.broker.feed import Feed
    from wat_services.broker.outbox import Outbox

_LAST_WAIT_S, _STALL_S = 10, 120
_AHEAD_BYTES = 500_000


def publish(
    sources: Annotated[list[str], typer.Argument(metavar="NAME=SOURCE...", help=SOURCES)],
    kafka: flag.Kafka = None,
    gate: Annotated[bool, typer.Option(help="Send only a heartbeat for a frame that shows nothing new.")] = True,
    start: Annotated[
        str | None, typer.Option(metavar="TIME", help="Send files once, at full speed, as recorded from this time.")
    ] = None,
    json: flag.Json = False,
    config: flag.Config = None,
) -> None:
    """Send cameras' frames to a fleet's Kafka, until stopped."""
    import tzlocal

    from wat_pipeline.settings import load_settings
    from wat_pipeline.watching.gate import ChangeGate
    from wat_services.logs import configure_logs

    with needing("kafka"):
        from wat_services.broker.feed import Feed
        from wat_services.broker.outbox import Outbox

    settings, named = load_settings(config, kafka=kafka), named_sources(sources)
    began = None if start is None else moment(start, lambda: settings.time_zone or tzlocal.get_localzone())
    configure_logs()
    outbox = Outbox(settings)
    feeds = {name: Feed(name, ChangeGate(settings.ignore) if gate else None) for name in named}
    if began is None:
        _play(named, feeds, outbox, settings.camera_username, settings.camera_password.get_secret_value())
        is_whole = outbox.drain(seconds=_LAST_WAIT_S)
    else:
        is_whole = _upload(named, feeds, outbox, began)
    sent, dropped = outbox.sent, outbox.taken - outbox.sent
    print_result(json, f"Sent {sent:,} frames, and dropped {dropped:,}.", sent=sent, dropped=dropped)
    if not is_whole:
        note("Kafka stopped answering, so the frames that were still to be sent are lost.")
    print(end="", flush=True)
    os._exit(int(not is_whole))  # A camera's thread may be deep in a read.


def _play(
    sources: Mapping[str, str], feeds: Mapping[str, "Feed"], outbox: "Outbox", username: str, password: str
) -> None:
    from wat_pipeline.sources.live import LiveSource
    from wat_services.camera import Camera

    stopping = threading.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, lambda *_: stopping.set())
    cameras = [
        Camera(name, LiveSource(sources[name], username, password), partial(_send, feeds[name], outbox))
        for name in sources
    ]
    stopping.wait()
    for camera in cameras:
        camera.stop()


def _upload(sources: Mapping[str, str], feeds: Mapping[str, "Feed"], outbox: "Outbox", began: float) -> bool:
    """False if Kafka stalled before the end."""
    from wat_pipeline.sources.files import open_source
    from wat_pipeline.sources.live import is_file
    from wat_pipeline.times import mistimed

    if not all(map(is_file, sources.values())):
        raise InputError("--start is for files. A camera's frames are timed as they come.")
    recordings = {name: open_source(path) for name, path in sources.items()}
    for name, recording in recordings.items():
        if mistimed(began, time.time()) or mistimed(began + (recording.seconds or 0), time.time()):
            raise InputError(f"From that --start, {name!r} would not lie between the year 2000 and now.")
    for name, recording in recordings.items():
        for sample in recording.samples():
            if not outbox.drain(_AHEAD_BYTES, _STALL_S):
                return False
            _send(feeds[name], outbox, replace(sample, time=began + sample.time))
    return outbox.drain(seconds=_STALL_S)


def _send(feed: "Feed", outbox: "Outbox", sample: "Sample | Unreadable") -> None:
    if record := feed.record(sample):
        outbox.put(record)
