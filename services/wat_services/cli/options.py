"""Flags that several commands share."""

from pathlib import Path
from typing import Annotated, Any

import typer

from wat_pipeline.errors import InputError

TIME_HELP = "TIME is 123 or 2:03 in a file; in a stream, now, 10m (ago), +1h, 14:05, 2027-01-02T14:05 or Unix time."


def _option(metavar: str, description: str, *names: str) -> Any:
    return typer.Option(*names, metavar=metavar, help=description)


At = Annotated[str | None, _option("TIME", "Answer as if nothing after this time had been watched.")]
Since = Annotated[str | None, _option("TIME", "Leave out what came before this time.")]
Until = Annotated[str | None, _option("TIME", "Leave out what came after this time.")]
From = Annotated[str, _option("TIME", "The window's start.")]
To = Annotated[str, _option("TIME", "The window's end.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
Save = Annotated[Path | None, _option("DIR", "Write the frames here as JPEGs.")]
Labels = Annotated[list[str] | None, _option("KEY=VALUE", "A stream's label. May be repeated.", "--label")]
Stream = Annotated[str, typer.Argument(metavar="STREAM")]

Config = Annotated[Path | None, _option("FILE", "A TOML file of settings.")]
DataDir = Annotated[Path | None, _option("DIR", "Where memory is stored.")]
Server = Annotated[str | None, _option("HOST:PORT", "A server other than this machine's. Set WAT_TOKEN too.")]
Kafka = Annotated[str | None, _option("HOST:PORT", "Kafka's brokers, with commas between them.")]
Profile = Annotated[str | None, _option("default|paper", "The method.")]
Capacity = Annotated[int | None, _option("N", "The most frames that a stream keeps.")]
Model = Annotated[str | None, _option("NAME", "The vision-language model: a Hub name or a folder.")]
ApiUrl = Annotated[str | None, _option("URL", "Answer through this OpenAI-compatible server.")]
Device = Annotated[str | None, _option("cpu|cuda|mps", "Where the models run.")]
DiskBudget = Annotated[str | None, _option("SIZE", "A stream's room on disk, such as 2GB.")]
MaxAge = Annotated[str | None, _option("AGE", "Erase frames older than this, such as 30d.")]
TimeZone = Annotated[str | None, _option("ZONE", "Such as Europe/Oslo.")]


def pairs(texts: list[str] | None, form: str = "KEY=VALUE") -> dict[str, str]:
    """The errors repeat nothing of the texts, which may hold passwords."""
    split = [text.partition("=") for text in texts or ()]
    if not all(key and value and "://" not in key for key, _, value in split):
        raise InputError(f"Write each as {form}.")
    if len(found := {key: value for key, _, value in split}) < len(split):
        raise InputError(f"Each {form} needs a {form.partition('=')[0]} of its own.")
    return found
