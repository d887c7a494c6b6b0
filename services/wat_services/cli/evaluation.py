"""`wat eval` and `wat ablate`."""

import sys
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, redirect_stdout
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from wat_pipeline.errors import InputError
from wat_services.cli import options as flag
from wat_services.cli.extras import needing
from wat_services.cli.output import note, print_json

if TYPE_CHECKING:
    from wat_pipeline.settings import Settings
    from wat_training.report import Report

app = typer.Typer()

Name = Annotated[str, typer.Argument(metavar="BENCHMARK", help="streamingbench, ovo, mlvu, video-mme or clips.")]
Paths = Annotated[list[Path], typer.Argument(metavar="PATH...", help="Annotation files; for clips, their folder.")]
Videos = Annotated[Path | None, typer.Option(metavar="DIR", help="Where the benchmark's videos were unpacked.")]
Out = Annotated[Path, typer.Option(metavar="DIR", help="For the results. A run resumes from what it finds here.")]
Tasks = Annotated[list[str] | None, typer.Option("--task", metavar="NAME", help="Ask only this. May be repeated.")]
PadTo = Annotated[int, typer.Option(min=0, metavar="N", help="Add distractors to clips, up to this many frames.")]
Workers = Annotated[int | None, typer.Option(min=1, metavar="N", help="Watch this many videos at once, on Ray.")]

_OUT = Path("wat-results")


@app.command("eval")
def evaluate(
    name: Name,
    paths: Paths,
    videos: Videos = None,
    out: Out = _OUT,
    tasks: Tasks = None,
    pad_to: PadTo = 0,
    workers: Workers = None,
    outputs: Annotated[bool, typer.Option("--outputs", help="Score files of another model's ovo outputs.")] = False,
    json: flag.Json = False,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    config: flag.Config = None,
) -> None:
    """Score a public benchmark, or your own labelled clips."""
    with needing("train"):
        from wat_pipeline.settings import load_settings
        from wat_training.evaluation import results
        from wat_training.evaluation.benchmarks import load_benchmark, ovo
        from wat_training.evaluation.examiner import Trial
        from wat_training.evaluation.runs import run_trial
        from wat_training.report import Report

    out = out.expanduser().absolute()
    if outputs:
        if name != "ovo" or videos or tasks:
            raise InputError("--outputs is for ovo, and takes no --videos or --task.")
        name, answers = "ovo-outputs", ovo.read_outputs(paths)
        report = Report("Saved outputs", results.score_tables(ovo.SCORING, answers))
    else:
        settings = load_settings(
            config, profile=profile, capacity=capacity, model=model, api_url=api_url, device=device
        )
        benchmark = load_benchmark(name, paths, videos=videos, tasks=tasks or (), pad_to=pad_to)
        workers = workers or (1 if settings.ray_address else None)
        with _ray(settings) if workers else nullcontext():
            run = run_trial(Trial(settings, out), benchmark.sittings, workers)
        answers, report = run.answers, results.run_report(benchmark.scoring, run)
    results.save_scores(report, answers, out / name)
    _show(report, out, json)


@app.command()
def ablate(
    name: Name,
    paths: Paths,
    videos: Videos = None,
    out: Out = _OUT,
    only: Annotated[
        list[str] | None,
        typer.Option(
            metavar="NAME",
            help="ltm-only, ltm-size, eviction, descriptor, baselines, no-racl, temperature or racl-form. "
            "May be repeated.",
        ),
    ] = None,
    sizes: Annotated[
        list[int] | None,
        typer.Option("--size", min=2, metavar="N", help="A capacity to try, in place of 32, 128 and 256."),
    ] = None,
    rules: Annotated[
        list[str] | None, typer.Option("--rule", metavar="MODULE:FUNCTION", help="An eviction rule of your own.")
    ] = None,
    recipe: Annotated[str | None, typer.Option(metavar="NAME", help="Train this, and its variants, first.")] = None,
    data: Annotated[Path | None, typer.Option(metavar="DIR", help="The recipe's training set.")] = None,
    tasks: Tasks = None,
    pad_to: PadTo = 0,
    workers: Workers = None,
    json: flag.Json = False,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    config: flag.Config = None,
) -> None:
    """Score a benchmark again with one part of the method changed at a time."""
    with needing("train"):
        from wat_pipeline.settings import load_settings
        from wat_training.evaluation import ablations
        from wat_training.evaluation.benchmarks import load_benchmark
        from wat_training.evaluation.variants import CAPACITIES, choose_variants
        from wat_training.recipes import load_recipe

    if (recipe is None) != (data is None):
        raise InputError("Give --recipe and --data together.")
    settings = load_settings(config, profile=profile, capacity=capacity, model=model, api_url=api_url, device=device)
    training = ablations.Training(load_recipe(recipe), data.expanduser()) if recipe and data else None
    variants = choose_variants(only or (), training.recipe if training else None, sizes or CAPACITIES, rules or ())
    benchmark = load_benchmark(name, paths, videos=videos, tasks=tasks or (), pad_to=pad_to)
    if not (training or only):
        note("Without --recipe and --data, the ablations that train again are left out.")
    # Models that this process loaded would keep the GPU from the training workers.
    workers = workers or (1 if settings.ray_address or training else None)
    out = out.expanduser().absolute()
    with _ray(settings) if workers else nullcontext():
        report = ablations.ablate(benchmark, variants, settings, out, training, workers)
    _show(report, out, json)


@contextmanager
def _ray(settings: "Settings") -> Iterator[None]:
    with needing("train"):
        from wat_services.fleet.cluster import ray_cluster
    # Ray tells of a worker's death on standard output, which is for results.
    with redirect_stdout(sys.stderr), ray_cluster(settings, log_to_driver=False):
        yield


def _show(report: "Report", out: Path, json: bool) -> None:
    from wat_training.evaluation.results import UNANSWERED

    if json:
        print_json(report.as_json())
    else:
        print(report.as_markdown())
    if missed := report.tables.get(UNANSWERED):
        note(f"{len({row['video'] for row in missed}):,} video(s) have unanswered questions. Run again to retry them.")
    note(f"The results are in {out}")
