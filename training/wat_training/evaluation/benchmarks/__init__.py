"""Each benchmark's files, protocol and official scoring."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from wat_pipeline.errors import InputError
from wat_training.evaluation.benchmarks import labelled, mlvu, ovo, streamingbench, video_mme
from wat_training.evaluation.queries import Query
from wat_training.evaluation.scoring import Scoring
from wat_training.evaluation.sittings import Sitting, find_videos

PUBLIC: dict[str, tuple[Callable[[Path], Iterator[Query]], Scoring]] = {
    "streamingbench": (streamingbench.read, streamingbench.SCORING),
    "ovo": (ovo.read, ovo.SCORING),
    "mlvu": (mlvu.read, mlvu.SCORING),
    "video-mme": (video_mme.read, video_mme.SCORING),
}
CLIPS = "clips"


@dataclass(frozen=True)
class Benchmark:
    name: str
    scoring: Scoring
    sittings: Sequence[Sitting]


def load_benchmark(
    name: str, paths: Sequence[Path], *, videos: Path | None = None, tasks: Collection[str] = (), pad_to: int = 0
) -> Benchmark:
    """`paths` are annotation files or, for `clips`, one folder. With `tasks`, only their questions are asked."""
    if name == CLIPS:
        if len(paths) > 1 or videos:
            raise InputError("Name one folder, which holds the clips and their labels.json, and no --videos.")
        scoring, sittings = labelled.SCORING, labelled.sittings(paths[0], pad_to)
    elif name in PUBLIC:
        if videos is None or pad_to:
            raise InputError(f"{name} needs --videos, the folder of its videos, and takes no --pad-to.")
        read, scoring = PUBLIC[name]
        sittings = find_videos((query for path in dict.fromkeys(paths) for query in read(path)), videos)
    else:
        raise InputError(f"There is no benchmark called {name[:80]!r}. Name {', '.join(PUBLIC)} or {CLIPS}.")
    if not (known := sorted({query.task for sitting in sittings for query in sitting.queries})):
        raise InputError(f"{paths[0]} holds no questions.")
    if unknown := sorted(set(tasks) - set(known)):
        raise InputError(f"There is no task called {unknown[0][:80]!r}. The tasks are {', '.join(known)}.")
    chosen = (replace(s, queries=[query for query in s.queries if not tasks or query.task in tasks]) for s in sittings)
    return Benchmark(name, scoring, [sitting for sitting in chosen if sitting.queries])
