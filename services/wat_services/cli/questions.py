"""`wat ask` and `wat search`."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated

import typer

from wat_pipeline.errors import InputError
from wat_pipeline.thinking.question import MAX_HITS, Question, check_text
from wat_pipeline.times import format_time
from wat_services.cli import options as flag
from wat_services.cli.output import note, print_json, printable
from wat_services.cli.targets import Citation, Request, Streams, open_target


def ask(
    target: Annotated[str, typer.Argument(metavar="TARGET", help="A video, a picture, a folder or a stream.")],
    question: Annotated[str, typer.Argument(metavar="QUESTION")],
    option: Annotated[list[str] | None, typer.Option(help="A possible answer. Give two or more.")] = None,
    at: flag.At = None,
    since: flag.Since = None,
    until: flag.Until = None,
    save: flag.Save = None,
    json: flag.Json = False,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Answer a question, and cite the frames that the answer rests on."""
    asked = Question(question, option or ())
    settings = {"profile": profile, "capacity": capacity, "model": model, "api_url": api_url, "device": device}
    request = Request(at, since, until, _prepare(save), config, settings | {"server": server, "data_dir": data_dir})

    def show(piece: str) -> None:
        if not json:
            print(printable(piece, lines=True), end="", flush=True)

    reply = open_target(target, request).ask(asked, show)
    evidence = _record(reply.evidence, save)
    if json:
        print_json({"text": reply.text, "choice": reply.choice, "evidence": evidence, "as_of": reply.as_of})
        return
    print("\nEvidence:", ", ".join(format_time(frame.time, frame.zone) for frame in reply.evidence))
    for frame in reply.evidence:
        if link := frame.extras.get("recorder_url"):
            print(printable(str(link)))


def search(
    words: Annotated[list[str], typer.Argument(metavar="[TARGET] PHRASE", help="TARGET is a file, folder or stream.")],
    every: Annotated[bool, typer.Option("--all", help="Search every stream, in place of a TARGET.")] = False,
    label: flag.Labels = None,
    limit: Annotated[int, typer.Option(min=1, max=MAX_HITS, metavar="N", help="How many frames to list.")] = 5,
    at: flag.At = None,
    since: flag.Since = None,
    until: flag.Until = None,
    save: flag.Save = None,
    json: flag.Json = False,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    device: flag.Device = None,
    server: flag.Server = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """List the frames that match a phrase, best first."""
    *targets, phrase = words
    if len(targets) != (0 if every or label else 1):
        raise InputError("Give one TARGET, or --all or --label, and then the phrase in quotes.")
    check_text(phrase, "phrase")
    settings = {"profile": profile, "capacity": capacity, "model": model, "device": device}
    request = Request(at, since, until, _prepare(save), config, settings | {"server": server, "data_dir": data_dir})

    target = open_target(targets[0], request) if targets else Streams([], flag.pairs(label), request)
    hits = target.search(phrase, limit)
    records = _record(hits, save)
    if json:
        print_json({"hits": records})
        return
    for hit in hits:
        where = f"{'' if targets else hit.stream}  {hit.extras.get('recorder_url', '')}".strip()
        print(printable(f"{format_time(hit.time, hit.zone):>8}  {hit.extras['score']:.3f}  {where}").rstrip())
    if not hits:
        note("Memory has no frame in that window.")


def _prepare(save: Path | None) -> bool:
    """Fail now, not after watching, if the frames cannot be saved."""
    if save:
        save.mkdir(parents=True, exist_ok=True)
    return save is not None


def _record(frames: Sequence[Citation], save: Path | None) -> list[dict[str, object]]:
    records: list[dict[str, object]] = []
    for frame in frames:
        records.append({"stream": frame.stream, "time": frame.time, "until": frame.until, **frame.extras})
        if save:
            label = re.sub(r"\W+", "_", frame.label or frame.stream)[-50:]
            (path := save / f"{label}-{frame.time:08.2f}s.jpg").write_bytes(frame.jpeg)
            records[-1]["file"] = str(path)
    return records
