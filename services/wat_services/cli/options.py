"""Flags that several commands share."""

import re
from pathlib import Path
from typing import Annotated, Any

import typer

_CLOCK = re.compile(r"(?:(?:(\d+):(?=[0-5]?\d:))?(\d+):(?=[0-5]\d(?!\d)))?(\d+(?:\.\d*)?|\.\d+) ?s?")


def parse_time(text: str) -> float:
    """Seconds from 123, 123.5, 2:03 or 1:02:03."""
    if not (match := _CLOCK.fullmatch(text.strip())):
        raise typer.BadParameter(f"{text!r} is not a time such as 123, 2:03 or 1:02:03.")
    hours, minutes, seconds = (float(part or 0) for part in match.groups())
    return 3600 * hours + 60 * minutes + seconds


def _time(description: str) -> Any:
    return typer.Option(parser=parse_time, metavar="TIME", help=description)


At = Annotated[float | None, _time("Watch only up to this time, such as 123 or 2:03, and take it as now.")]
Since = Annotated[float | None, _time("Leave out what came before this time.")]
Until = Annotated[float | None, _time("Leave out what came after this time.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Save = Annotated[Path | None, typer.Option(metavar="DIR", help="Write the frames here as JPEGs.")]

Config = Annotated[Path | None, typer.Option(metavar="FILE", help="A TOML file of settings.")]
DataDir = Annotated[Path | None, typer.Option(metavar="DIR", help="Where memory is stored.")]
Profile = Annotated[str | None, typer.Option(metavar="default|paper", help="The method.")]
Capacity = Annotated[int | None, typer.Option(metavar="N", help="The most frames that a stream keeps.")]
Model = Annotated[str | None, typer.Option(metavar="NAME", help="The vision-language model: a Hub name or folder.")]
ApiUrl = Annotated[str | None, typer.Option(metavar="URL", help="Answer through this OpenAI-compatible server.")]
Device = Annotated[str | None, typer.Option(metavar="cpu|cuda|mps", help="Where the models run.")]
