"""`wat ablate`: one benchmark under many variants, in one table."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

from wat_pipeline.settings import Settings
from wat_training.evaluation.benchmarks import Benchmark
from wat_training.evaluation.digests import digest, settings_digest, stamp
from wat_training.evaluation.examiner import Trial
from wat_training.evaluation.plots import plot
from wat_training.evaluation.results import save_report, unanswered
from wat_training.evaluation.runs import Run, run_trial
from wat_training.evaluation.scoring import WAT
from wat_training.evaluation.variants import Variant
from wat_training.recipes import Recipe
from wat_training.report import Report, Row


@dataclass
class Training:
    """Trains each variant of a recipe once. It needs a running Ray cluster."""

    recipe: Recipe
    data: Path
    _results: dict[str, Path | None] = field(default_factory=dict)

    def settings_for(self, variant: Variant, settings: Settings, out: Path) -> Settings:
        from wat_training.job import train  # Ray Train takes seconds to import.

        recipe = self.recipe.model_copy(update=variant.recipe)
        name = digest(recipe.method, settings_digest(settings), stamp(self.data))
        if name not in self._results:
            self._results[name] = train(recipe, settings, self.data, out / "training" / name, resume=True).folder
        return recipe.applied_to(settings).model_copy(update={"trained": self._results[name]})


def ablate(
    benchmark: Benchmark,
    variants: Sequence[Variant],
    settings: Settings,
    out: Path,
    training: Training | None,
    workers: int | None,
) -> Report:
    rows, runs = [], []
    for variant in variants:
        start = training.settings_for(variant, settings, out) if training else settings
        trial = Trial(start.model_copy(update=variant.settings), out, variant.evidence, caches_descriptors=True)
        runs.append(run_trial(trial, benchmark.sittings, workers, variant.name))
        rows.append(_row(benchmark, variant, runs[-1]))
    worst = max(runs, key=lambda run: sum(bool(reply.problem) for _, reply in run.answers))
    report = Report(runs[0].setup, {"Official scores": rows, **unanswered(worst.answers)})
    save_report(report, stem := out / f"{benchmark.name}-ablations")
    headline, _ = benchmark.scoring.covered(worst.answers)[0]
    plot(rows, "variant", [headline.name, WAT], stem.with_suffix(".png"))
    return report


def _row(benchmark: Benchmark, variant: Variant, run: Run) -> Row:
    scoring, answers = benchmark.scoring, run.answers
    scores = {figure.name: figure.average(part, scoring.official) for figure, part in scoring.covered(answers)}
    row: Row = {
        "variant": variant.name,
        **scores,
        "evictions": run.evictions,
        "answered": sum(reply.text is not None for _, reply in answers),
        "asked": len(answers),
    }
    if benchmark.name in variant.published and scoring.figures[0].name in scores:
        row[WAT] = variant.published[benchmark.name]
    return row
