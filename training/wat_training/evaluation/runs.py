"""One pass over a benchmark, in this process or on Ray."""

import gc
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from tqdm import tqdm

from wat_pipeline.errors import InputError
from wat_training.evaluation.examiner import Examiner, Trial
from wat_training.evaluation.scoring import Answered
from wat_training.evaluation.sittings import Sitting, Transcript


@dataclass(frozen=True)
class Run:
    transcripts: dict[Sitting, Transcript]

    @property
    def answers(self) -> list[Answered]:
        """Every question, whether or not it got a reply."""
        pairs = (zip(sitting.queries, done.replies, strict=True) for sitting, done in self.transcripts.items())
        return [answer for pair in pairs for answer in pair]

    @property
    def setup(self) -> str:
        return next(done.setup for done in self.transcripts.values() if done.setup)

    @property
    def evictions(self) -> int:
        """Up to each video's last question."""
        return sum(max(reply.evictions for reply in done.replies) for done in self.transcripts.values())


def run_trial(trial: Trial, sittings: Sequence[Sitting], workers: int | None, label: str = "Videos") -> Run:
    """With `workers`, on the Ray cluster that this process is connected to."""
    if workers:
        from wat_training.evaluation.workers import examine_on_ray  # Ray takes seconds to import.

        finishing = examine_on_ray(trial, sittings, workers)
    else:
        finishing = _examine_here(trial, sittings)
    finished = dict(iter(tqdm(finishing, label, len(sittings), disable=None, leave=False)))
    if len({done.method for done in finished.values() if done.method}) > 1:
        raise InputError("The workers differ in their models, number format or code. Set model and dtype.")
    run = Run({sitting: finished[sitting] for sitting in sittings})
    if all(problems := [reply.problem for _, reply in run.answers]):
        raise InputError(f"None of the {len(problems):,} questions was answered. The first: {problems[0]}")
    return run


def _examine_here(trial: Trial, sittings: Sequence[Sitting]) -> Iterator[tuple[Sitting, Transcript]]:
    gc.collect()  # An earlier trial's models must leave the GPU first.
    examiner = Examiner(trial)
    return ((sitting, examiner.examine(sitting)) for sitting in sittings)
