"""`wat bench`."""

import tempfile
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wat_services.cli import options as flag
from wat_services.cli.extras import needing
from wat_services.cli.output import print_json

if TYPE_CHECKING:
    from wat_training.report import Report

app = typer.Typer(help="Measure the default profile beside its baselines.", no_args_is_help=True)

Clips = Annotated[Path, typer.Argument(metavar="FOLDER", help="Clips and their labels.json.")]
Entries = Annotated[int, typer.Option(min=16, metavar="N", help="The size of a full memory, in frames.")]
Cache = Annotated[Path | None, typer.Option(metavar="DIR", help="Keep the vision features here, for the next run.")]


@app.command()
def watch(
    folder: Clips,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="How often to time each case.")] = 3,
    json: flag.Json = False,
) -> None:
    """Frames watched per second, on busy and on idle cameras."""
    from wat_services.bench import watching
    from wat_training.clips import load_clips

    _show(watching.run(load_clips(folder), repeats), json)


@app.command()
def ask(folder: Clips, capacity: Entries = 768, json: flag.Json = False) -> None:
    """Right answers, and the time to the first token."""
    from wat_services.bench import asking
    from wat_training.clips import load_clips

    _show(asking.run(load_clips(folder), capacity), json)


@app.command()
def recall(
    folder: Clips,
    capacity: Entries = 768,
    days: Annotated[int, typer.Option(min=1, metavar="N", help="The length of the long simulation.")] = 30,
    json: flag.Json = False,
) -> None:
    """What search finds, what the gate and eviction keep, and the room that it takes."""
    from wat_services.bench import recall
    from wat_training.clips import load_clips

    _show(recall.run(load_clips(folder), capacity, days), json)


@app.command()
def serve(
    folder: Clips,
    cameras: Annotated[int, typer.Option(min=2, max=499, metavar="N")] = 50,
    seconds: Annotated[int, typer.Option(min=5, metavar="N", help="How long each load lasts.")] = 120,
    kills: Annotated[int, typer.Option(min=1, metavar="N")] = 50,
    json: flag.Json = False,
) -> None:
    """What gRPC costs, lag with many cameras, and what a crash loses."""
    from wat_services.bench import serving
    from wat_training.clips import load_clips

    _show(serving.run(load_clips(folder), cameras, seconds, kills), json)


@app.command()
def search(
    folder: Clips,
    entries: Annotated[int, typer.Option(min=1000, metavar="N", help="The size of the index.")] = 1_000_000,
    json: flag.Json = False,
) -> None:
    """The fleet's index beside an exact scan, while entries come and go."""
    from wat_training.clips import load_clips

    with needing("fleet"):
        from wat_services.bench import searching

    _show(searching.run(load_clips(folder), entries), json)


@app.command()
def fleet(
    folder: Clips,
    frames: Annotated[int, typer.Option(min=8, metavar="N", help="For each timing of the encoder.")] = 400,
    streams: Annotated[int, typer.Option(min=10, metavar="N", help="For one keeper to hold.")] = 1000,
    repeats: Annotated[int, typer.Option(min=1, metavar="N", help="How often to time each case.")] = 3,
    json: flag.Json = False,
) -> None:
    """What Kafka and Ray cost, what a keeper holds, and how soon one is replaced. It needs `make tools`."""
    from wat_training.clips import load_clips

    with needing("fleet"):
        from wat_services.bench import fleet

    _show(fleet.run(load_clips(folder), frames, streams, repeats), json)


@app.command()
def learn(
    folder: Clips,
    seeds: Annotated[int, typer.Option(min=1, metavar="N")] = 3,
    cache: Cache = None,
    json: flag.Json = False,
) -> None:
    """What the retriever recipe learns, in both profiles and both forms of RACL."""
    with needing("train"):
        from wat_pipeline.settings import load_settings
        from wat_training.learning import benchmarks

    with tempfile.TemporaryDirectory(prefix="wat-") as scratch:
        _show(benchmarks.learning(folder, load_settings(), Path(scratch), cache, seeds), json)


@app.command()
def epoch(folder: Clips, json: flag.Json = False) -> None:
    """An epoch of the retriever and lora recipes, with and without cached vision features."""
    with needing("train"):
        from wat_pipeline.settings import load_settings
        from wat_training.learning import benchmarks

    with tempfile.TemporaryDirectory(prefix="wat-") as scratch:
        _show(benchmarks.epochs(folder, load_settings(), Path(scratch)), json)


def _show(report: "Report", json: bool) -> None:
    if json:
        print_json(report.as_json())
    else:
        print(report.as_markdown())
