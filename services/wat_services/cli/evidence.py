"""The commands that put a stream's past in, protect it, take it out and erase it."""

import hashlib
import json as json_text
import math
import sys
from datetime import datetime
from itertools import islice
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import ZoneInfo

import typer

from wat_pipeline.errors import InputError
from wat_pipeline.times import format_time
from wat_services.cli import options as flag
from wat_services.cli.output import print_result, progress
from wat_services.cli.remote import as_json, connect, moment_in

app = typer.Typer()

Yes = Annotated[bool, typer.Option("--yes", help="Do not ask first.")]

_UPLOAD_FRAMES = 30


@app.command("import", epilog=flag.TIME_HELP)
def import_recording(
    stream: flag.Stream,
    file: Annotated[Path, typer.Argument(metavar="FILE", help="A video, a picture or a folder of pictures.")],
    start: Annotated[str, typer.Option(metavar="TIME", help="When the recording began.")],
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Add an old recording to a stream, at its wall-clock time."""
    from wat_pipeline.sources.files import open_source
    from wat_pipeline.sources.pictures import Sample

    source, client = open_source(file), connect(server, data_dir, config)
    client.add_frames(stream, [])  # Creates it, if it is new.
    began, samples = moment_in(client, stream, start), source.samples()
    stored = unreadable = 0
    with progress(f"Sending {file.name}") as advance:
        while batch := [
            (s.picture.jpeg() if isinstance(s, Sample) else b"", s.time) for s in islice(samples, _UPLOAD_FRAMES)
        ]:
            frames = [(jpeg, began + second) for jpeg, second in batch if jpeg]
            if rejections := client.add_frames(stream, frames):
                raise InputError(f"The server refused {len(rejections)} frame(s). {rejections[0].reason}")
            stored, unreadable = stored + len(frames), unreadable + len(batch) - len(frames)
            advance(batch[-1][1], source.seconds)
    print_result(
        json, f"Added {stored:,} frames, and skipped {unreadable:,} unreadable.", frames=stored, unreadable=unreadable
    )


@app.command(epilog=flag.TIME_HELP)
def hold(
    stream: flag.Stream,
    since: flag.From,
    until: flag.To,
    reason: Annotated[str, typer.Option(metavar="TEXT")] = "",
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Protect a window from eviction and expiry."""
    client = connect(server, data_dir, config)
    held = client.add_hold(
        stream, moment_in(client, stream, since), moment_in(client, stream, until, is_end=True), reason
    )
    print_result(json, f"Held as {held.id}.", **as_json(held))


@app.command()
def release(
    stream: flag.Stream,
    hold_id: Annotated[str, typer.Argument(metavar="HOLD")],
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """End a hold."""
    connect(server, data_dir, config).release_hold(stream, hold_id)


@app.command(epilog=flag.TIME_HELP)
def forget(
    stream: flag.Stream,
    since: flag.From,
    until: flag.To,
    yes: Yes = False,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Erase a window's pictures for good."""
    client = connect(server, data_dir, config)
    window, zone = (
        (moment_in(client, stream, since), moment_in(client, stream, until, is_end=True)),
        ZoneInfo(client.get_stream(stream).time_zone),
    )
    _confirm(yes, f"Erase {stream!r} from {format_time(window[0], zone)} to {format_time(window[1], zone)}?")
    count = client.forget(stream, *window)
    expiry = count.copies_expire_at
    summary = f"Erased {count:,} frames. {_about_copies(expiry, zone)}".strip()
    print_result(json, summary, frames=count, copies_expire_at="never" if expiry == math.inf else expiry)


@app.command()
def delete(
    stream: flag.Stream,
    yes: Yes = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Erase a stream's settings and pictures for good."""
    client = connect(server, data_dir, config)
    doomed = client.get_stream(stream)
    _confirm(yes, f"Erase {stream!r} and its {doomed.status.frames:,} frames?")
    if expiry := client.delete_stream(stream):
        print(f"Erased. {_about_copies(expiry, ZoneInfo(doomed.time_zone))}")


def _about_copies(expiry: float | None, zone: ZoneInfo) -> str:
    if expiry == math.inf:
        return "Kafka keeps its own copies until the topic is full, since it has no retention time."
    return f"Kafka's own copies will be gone by {format_time(expiry, zone)}." if expiry else ""


def export(
    stream: flag.Stream,
    folder: Annotated[Path, typer.Argument(metavar="DIR", help="A new or empty folder.")],
    since: flag.Since = None,
    until: flag.Until = None,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Write a window's frames, with their times and hashes, and the gaps between them."""
    from wat_protos.v1 import wat_pb2 as pb

    client = connect(server, data_dir, config)
    zone = ZoneInfo(client.get_stream(stream).time_zone)
    window = {
        end: None if text is None else moment_in(client, stream, text, is_end=end == "until")
        for end, text in (("since", since), ("until", until))
    }
    if folder.exists() and any(folder.iterdir()):
        raise InputError(f"{folder} is not empty. An export needs a folder of its own.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)

    def iso(time: float) -> str:
        return datetime.fromtimestamp(time, zone).isoformat(timespec="milliseconds")

    frames: list[dict[str, Any]] = []
    timeline: list[dict[str, Any]] = []
    for part in client.export(stream, **window):
        if isinstance(part, pb.Period):
            timeline.append(as_json(part) | {"start_iso": iso(part.start), "end_iso": iso(part.end)})
            continue
        name = f"{len(frames) + 1:06}-{datetime.fromtimestamp(part.time, zone):%Y%m%dT%H%M%S%z}.jpg"
        (folder / name).write_bytes(part.jpeg)
        facts = {"time": part.time, "until": part.until, "time_iso": iso(part.time), "recorder_url": part.recorder_url}
        frames.append({"file": name, "sha256": hashlib.sha256(part.jpeg).hexdigest(), **facts})

    manifest = {"stream": stream, "time_zone": zone.key, **window, "frames": frames, "timeline": timeline}
    (folder / "SHA256SUMS").write_text("".join(f"{frame['sha256']}  {frame['file']}\n" for frame in frames))
    (folder / "manifest.json").write_text(json_text.dumps(manifest, indent=2))  # Last, so it marks a whole export.
    holes = sum(period["kind"] != "kept" for period in timeline)
    print_result(json, f"Wrote {len(frames):,} frames to {folder}. {holes:,} period(s) have none.", **manifest)


def _confirm(yes: bool, question: str) -> None:
    if not yes and not sys.stdin.isatty():
        raise InputError(f"{question} Add --yes to confirm.")
    if not yes:
        typer.confirm(question, abort=True, err=True)
