"""`wat streams`: adding, changing and looking at streams."""

import sys
from datetime import timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any
from zoneinfo import ZoneInfo

import typer

from wat_pipeline.errors import InputError
from wat_pipeline.times import format_time
from wat_services.cli import options as flag
from wat_services.cli.output import print_json, print_table
from wat_services.cli.remote import all_streams, as_json, connect

if TYPE_CHECKING:
    from wat_protos.v1 import wat_pb2 as pb

app = typer.Typer(help="Manage a server's streams.", no_args_is_help=True)

Username = Annotated[str | None, typer.Option(metavar="NAME", help="For the camera. Its password is then asked for.")]
InsecureTls = Annotated[bool | None, typer.Option(help="Accept the camera's certificate unchecked.")]
RecorderUrl = Annotated[str | None, typer.Option(metavar="URL", help="With {stream}, {unix}, {unix_ms} or {iso}.")]


@app.command("list")
def list_streams(
    label: flag.Labels = None,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """List the streams, and how each is doing."""
    streams = list(all_streams(connect(server, data_dir, config), flag.pairs(label)))
    if json:
        print_json({"streams": [as_json(stream) for stream in streams]})
    else:
        columns = ["stream", "state", "last frame", "frames", "problem"]
        print_table([columns, *([_facts(stream)[column] for column in columns] for stream in streams)])


@app.command()
def status(
    stream: flag.Stream,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Show a stream's settings, state, counters and holds."""
    _show(connect(server, data_dir, config).get_stream(stream), json)


@app.command()
def add(
    stream: flag.Stream,
    source: Annotated[str | None, typer.Argument(metavar="[URL]", help="Without one, frames are sent in.")] = None,
    username: Username = None,
    insecure_tls: InsecureTls = None,
    label: flag.Labels = None,
    time_zone: flag.TimeZone = None,
    disk_budget: flag.DiskBudget = None,
    max_age: flag.MaxAge = None,
    recorder_url: RecorderUrl = None,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Add a stream."""
    settings = _settings(locals())
    settings = {name: value for name, value in settings.items() if value is not None}
    _show(connect(server, data_dir, config).add_stream(stream, **settings), json)


@app.command("set")
def update(
    stream: flag.Stream,
    source: Annotated[str | None, typer.Option(metavar="URL", help="A new one clears the camera's password.")] = None,
    username: Username = None,
    insecure_tls: InsecureTls = None,
    label: flag.Labels = None,
    time_zone: flag.TimeZone = None,
    disk_budget: flag.DiskBudget = None,
    max_age: flag.MaxAge = None,
    recorder_url: RecorderUrl = None,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Change the given settings. Labels replace all earlier ones. An empty value clears a setting."""
    settings = _settings(locals())
    _show(connect(server, data_dir, config).update_stream(stream, **settings), json)


@app.command()
def apply(
    file: Annotated[Path, typer.Argument(metavar="FILE", help="TOML, with a [streams.NAME] table for each.")],
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Add many streams or replace their settings, all or none. Other streams are left alone."""
    from wat_pipeline.validation import read_toml

    document = read_toml(file)
    streams = document.pop("streams", None)
    if document or not isinstance(streams, dict) or not all(isinstance(each, dict) for each in streams.values()):
        raise InputError(f"{file} must hold a [streams.NAME] table for each stream, and nothing else.")
    outcome = connect(server, data_dir, config).apply_streams(streams)
    if json:
        print_json(as_json(outcome))
    else:
        print(f"{outcome.added} added, {outcome.changed} changed, {outcome.unchanged} unchanged.")


@app.command()
def pause(
    stream: flag.Stream,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Stop watching a stream. Its memory can still be asked about."""
    _show(connect(server, data_dir, config).pause_stream(stream), json)


@app.command()
def resume(
    stream: flag.Stream,
    json: flag.Json = False,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Watch a paused stream again."""
    _show(connect(server, data_dir, config).resume_stream(stream), json)


def _settings(flags: dict[str, Any]) -> dict[str, Any]:
    """The stream's settings among a command's flags, with None for those given as empty."""
    from wat_services.stream_config import StreamConfig

    given = {name: value for name, value in flags.items() if name in StreamConfig.model_fields and value is not None}
    if flags["label"] is not None:
        given["labels"] = flag.pairs([label for label in flags["label"] if label])
    if flags["username"]:  # Never a flag, which any user of the machine could read.
        is_typed = sys.stdin.isatty()
        given["password"] = (
            typer.prompt("Password", hide_input=True) if is_typed else sys.stdin.readline().rstrip("\r\n")
        )
    return {name: None if value == "" else value for name, value in given.items()}


def _show(stream: "pb.Stream", json: bool) -> None:
    if json:
        print_json(as_json(stream))
    else:
        print_table([[name, fact] for name, fact in _facts(stream).items() if fact])


def _facts(stream: "pb.Stream") -> dict[str, str]:
    settings, status, zone = stream.settings, stream.status, ZoneInfo(stream.time_zone)
    holds = (f"{h.id}: {format_time(h.since, zone)} to {format_time(h.until, zone)} {h.reason}" for h in status.holds)
    return {
        "stream": settings.name,
        "source": settings.source,
        "labels": ", ".join(f"{key}={value}" for key, value in sorted(settings.labels.items())),
        "time zone": stream.time_zone,
        "disk budget": f"{settings.disk_budget / 1e6:,.0f} MB" if settings.disk_budget else "",
        "max age": str(timedelta(seconds=settings.max_age)) if settings.max_age else "",
        "recorder": settings.recorder_url,
        "state": as_json(status)["state"],
        "problem": status.problem,
        "last frame": format_time(status.last_frame_time, zone) if status.HasField("last_frame_time") else "",
        "lag": f"{status.lag:.1f} s",
        "frames": f"{status.frames:,} ({status.bytes / 1e6:,.1f} MB)",
        "kept an hour": f"{status.recent_frames_per_hour:,.0f} in the last day, {status.frames_per_hour:,.0f} overall",
        "counters": ", ".join(f"{count:,} {name}" for name, count in as_json(status.counters).items()),
        "holds": "; ".join(holds),
        "past the hold quota": f"{status.unprotected_frames:,} frames" if status.unprotected_frames else "",
    }
