"""`wat train` and `wat data`."""

import math
import sys
from contextlib import redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wat_pipeline.errors import InputError
from wat_services.cli import options as flag
from wat_services.cli.extras import needing
from wat_services.cli.output import note, print_json, print_table, printable

if TYPE_CHECKING:
    from wat_training.data.pool import Plan, SetReport

app = typer.Typer()
data = typer.Typer(help="Build a training set.", no_args_is_help=True)
app.add_typer(data, name="data")

Out = Annotated[Path, typer.Option(metavar="DIR", help="A new folder to write to.")]
Seed = Annotated[int, typer.Option(metavar="N", help="Decides every draw, and the split.")]
Validation = Annotated[float, typer.Option(min=0, max=0.5, metavar="SHARE", help="Of the source videos.")]
Exclude = Annotated[
    list[Path] | None, typer.Option(metavar="FILE", help="A benchmark's annotations, whose videos are left out.")
]


@app.command()
def train(
    recipe: Annotated[str, typer.Argument(metavar="RECIPE", help="retriever, lora, paper or a TOML file.")],
    data: Annotated[Path, typer.Option(metavar="DIR", help="A folder with train.jsonl and validation.jsonl.")],
    out: Out,
    change: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="Change a field of the recipe.")
    ] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Carry on with the run in --out, if there is one.")] = False,
    json: flag.Json = False,
    device: flag.Device = None,
    config: flag.Config = None,
) -> None:
    """Train on Ray, and say whether it helped."""
    from wat_pipeline.settings import load_settings
    from wat_training.recipes import load_recipe

    chosen, settings = load_recipe(recipe, **flag.pairs(change)), load_settings(config, device=device)
    with needing("train"):
        from wat_services.fleet.cluster import ray_cluster
        from wat_training.job import Job

    job = Job(chosen, settings, data, out)
    # Ray tells of a worker's death on standard output, which is for results.
    with redirect_stdout(sys.stderr), ray_cluster(settings, log_to_driver=False):
        outcome = job.run(resume=resume)
    if json:
        print_json(outcome.model_dump(mode="json"))
        return
    for omission in outcome.skipped:
        note(f"Left out {omission.examples} example(s) of {omission.video}: {omission.reason}")
    print(outcome.summary())
    advice = "To use it, set WAT_TRAINED to" if outcome.verdict == "better" else "The result is in"
    print(f"\n{advice} {printable(str(outcome.folder))}")


@data.command()
def mix(
    out: Out,
    llava: Annotated[Path | None, typer.Option(metavar="PATH", help="LLaVA-Video-178K's folder, or a file.")] = None,
    llava_videos: Annotated[Path | None, typer.Option(metavar="DIR", help="If not beside its annotations.")] = None,
    timechat: Annotated[Path | None, typer.Option(metavar="FILE", help="TimeChat-Online's questions.")] = None,
    timechat_frames: Annotated[Path | None, typer.Option(metavar="DIR", help="If not beside that file.")] = None,
    timechat_prefix: Annotated[str, typer.Option(metavar="TEXT", help="Cut this from each frame's path.")] = "",
    add: Annotated[list[Path] | None, typer.Option(metavar="DIR", help="A set to include whole.")] = None,
    size: Annotated[int, typer.Option(min=2, metavar="N", help="How many examples to draw.")] = 85_000,
    share: Annotated[
        list[str] | None, typer.Option(metavar="PART=WEIGHT", help="Unless given: short=1, medium=1, online=2.")
    ] = None,
    exclude: Exclude = None,
    validation: Validation = 0.01,
    seed: Seed = 0,
    json: flag.Json = False,
) -> None:
    """Draw a set like WAT-85K from LLaVA-Video-178K and TimeChat-Online."""
    with needing("train"):
        from wat_training.data import mix

    shares = dict(mix.SHARES)
    for part, weight in flag.pairs(share, "PART=WEIGHT").items():
        if part not in shares or not weight.replace(".", "", 1).isdecimal() or math.isinf(float(weight)):
            raise InputError(f"A share is one of {', '.join(shares)}, then = and a number, such as online=3.")
        shares[part] = float(weight)
    collections = mix.Collections(llava, llava_videos, timechat, timechat_frames, timechat_prefix, add or ())
    _show(mix.mix(collections, _plan(out, seed, validation, exclude), size, shares), out, json)
    if not exclude:
        note("No evaluation video was left out. Before you report a benchmark, name its annotations with --exclude.")


@data.command()
def label(
    out: Out,
    videos: Annotated[list[Path] | None, typer.Argument(metavar="[VIDEO]...", help="Or folders of stills.")] = None,
    stream: Annotated[list[str] | None, typer.Option(metavar="NAME", help="A stream stored in --data-dir.")] = None,
    scene: Annotated[int, typer.Option(min=1, metavar="SECONDS", help="How much each description covers.")] = 5,
    exclude: Exclude = None,
    validation: Validation = 0.2,
    seed: Seed = 0,
    json: flag.Json = False,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Have the model write real-time, backward and forecasting questions about your footage."""
    with needing("train"):
        from wat_pipeline import Watcher
        from wat_training.data import labelling

    plan = _plan(out, seed, validation, exclude)
    watcher = Watcher(config=config, model=model, api_url=api_url, device=device, data_dir=data_dir)
    _show(labelling.label(watcher, videos or (), stream or (), plan, scene), out, json)


def _plan(out: Path, seed: int, validation: float, exclude: list[Path] | None) -> "Plan":
    with needing("train"):
        from wat_training.data.pool import Plan
        from wat_training.data.sources import source_id
        from wat_training.evaluation.videos import videos_used

    return Plan(out, seed, validation, {source_id(video) for path in exclude or () for video in videos_used(path)})


def _show(report: "SetReport", out: Path, json: bool) -> None:
    if json:
        print_json(report.model_dump())
        return
    rows = [
        (f"{count:,}", f"in {split}, from {report.sources[split]:,} videos") for split, count in report.examples.items()
    ]
    rows += [(f"{count:,}", f"are {part}") for part, count in report.parts.items()]
    rows += [(f"{count:,}", f"too few {part} examples for its share") for part, count in report.shortfall.items()]
    rows += [(f"{count:,}", f"dropped: {reason}") for reason, count in report.dropped.items()]
    print_table(rows)
    print(f"The set is in {printable(str(out))}")
