"""`wat bench learn` and `wat bench epoch`, on labelled clips laid end to end as one video."""

import math
import random
import statistics
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from pydantic import BaseModel
from tqdm import tqdm

from wat_pipeline.settings import Settings
from wat_training.clips import Clip, Event, load_clips
from wat_training.examples import Example, Split, split_file
from wat_training.learning.course import Course
from wat_training.learning.lessons import Viewer
from wat_training.learning.student import TOP
from wat_training.learning.tower_cache import TowerCache
from wat_training.recipes import load_recipe
from wat_training.records import read_records
from wat_training.report import Report, Row, Spread

_ASKINGS = 4  # Of each event, at different times, so that short-term memory gives nothing away.
_TIMED_FRAMES, _TIMED_EXAMPLES, _TIMED_EPOCHS = 24, 2, 3
_EVERYTHING = "all frozen features"


class _Question(BaseModel):
    question: str
    kind: str
    spans: list[tuple[float, float]] = []


class _Labels(BaseModel):
    questions: list[_Question] = []


@dataclass(frozen=True)
class _Reel:
    """Every other frame of some clips."""

    shots: list[tuple[Clip, float, bytes]]

    @classmethod
    def of(cls, clips: Sequence[Clip], first: int) -> "_Reel":
        return cls([(clip, second, jpeg) for clip in clips for second, jpeg in clip.frames[first::2]])

    def showing(self, clip: Clip, event: Event) -> list[int]:
        return [at for at, (shown, second, _) in enumerate(self.shots) if shown is clip and event.shows_at(second)]

    def write(self, folder: Path, split: Split, asked: Sequence[tuple[str, list[int], int]]) -> None:
        """`asked` holds each question, the frames that show its evidence, and its time."""
        (folder / split).mkdir(parents=True)
        for at, (_, _, jpeg) in enumerate(self.shots):
            (folder / split / f"{at}.jpg").write_bytes(jpeg)
        examples = (
            Example(video=split, question=text, answer=text, ask_at=when, evidence=tuple((at, at) for at in frames))
            for text, frames, when in asked
        )
        split_file(folder, split).write_text("".join(f"{e.model_dump_json()}\n" for e in examples), "utf-8")


def learning(folder: Path, settings: Settings, scratch: Path, cache: Path | None, seeds: int) -> Report:
    """Trains on the events' descriptions and the even frames, and tests on the past questions and the odd frames."""
    clips = load_clips(folder)
    seen = _Reel.of([clip for clip in clips if not clip.held_out], 0)
    seen.write(scratch, "train", _events(seen, clips))
    unseen, labels = _Reel.of(clips, 1), read_records(folder / "labels.json", _Labels, under="clips")
    tests = [
        (clip, asked.question, frames)
        for clip, labelled in zip(clips, labels, strict=True)
        for asked in labelled.questions
        if asked.kind == "past" and (frames := unseen.showing(clip, Event(text=asked.question, spans=asked.spans)))
    ]
    total = len(unseen.shots)
    unseen.write(scratch, "validation", [(text, frames, total) for _, text, frames in tests])

    def row(method: str, *runs: Sequence[float]) -> Row:
        cells: Row = {"method": method}
        for column, held_out in (("Trained clips", False), ("Clips kept out whole", True)):
            places = [at for at, (clip, _, _) in enumerate(tests) if clip.held_out == held_out]
            counts = [sum(run[at] for at in places) for run in runs]
            share = statistics.fmean(counts) / max(len(places), 1)
            cells[column] = f"{', '.join(f'{count:.3g}' for count in counts)} of {len(places)} = {share:.0%}"
        return cells

    rows = [row("chance", [1 - math.comb(total - len(frames), TOP) / math.comb(total, TOP) for *_, frames in tests])]
    for profile in ("paper", "default"):
        found: dict[str, list[list[bool]]] = {"untrained": [], "paper RACL": [], "grounded RACL": []}
        for form, seed in tqdm(list(product(("paper", "grounded"), range(seeds))), profile, disable=None, leave=False):
            recipe = load_recipe("retriever", profile=profile, racl=form, seed=seed, cache=cache)
            course = Course(recipe, settings, scratch)
            found["untrained"] = [course.trainer.validate(course.validation).found]
            for _ in range(course.trainer.steps):
                course.trainer.step()
            found[f"{form} RACL"].append(course.trainer.validate(course.validation).found)
        rows += [row(f"{profile}, {method}", *runs) for method, runs in found.items()]
    title = f"Evidence in the top {TOP} of {total} unseen frames, for each seed"
    return Report(f"{course.models.hardware}; {course.models.vlm_name}; {course.models.siglip.name}", {title: rows})


def epochs(folder: Path, settings: Settings, scratch: Path) -> Report:
    """With nothing cached, an epoch watches its video once, and encodes the frames that each example reads."""
    clips = load_clips(folder)
    reel = _Reel(_Reel.of(clips, 0).shots[:_TIMED_FRAMES])
    asked = _events(reel, clips)[::_ASKINGS][:_TIMED_EXAMPLES]
    reel.write(scratch, "train", asked)
    _Reel(reel.shots[:1]).write(scratch, "validation", [(asked[0][0], [], 0)])
    rows: list[Row] = []
    for name in ("retriever", "lora"):
        course = Course(load_recipe(name, batch_size=len(asked), epochs=1000), settings, scratch)
        seconds = _time_epochs(course, scratch / name)
        fastest = statistics.median(seconds[_EVERYTHING])
        rows += [
            {"recipe": name, "cached": case, "seconds": Spread.of(times), "ratio": statistics.median(times) / fastest}
            for case, times in seconds.items()
        ]
    setup = f"{course.models.hardware}; {course.models.vlm_name}; the {course.settings.profile} profile"
    return Report(setup, {f"An epoch of {len(asked)} examples about {len(reel.shots)} frames": rows})


def _time_epochs(course: Course, scratch: Path) -> dict[str, list[float]]:
    """By what is cached. The course's batch is its whole set."""
    course.trainer.step()
    cached = course.models.vlm.see if course.uses_vlm else None
    seconds = defaultdict(list)
    for repeat, case in product(range(_TIMED_EPOCHS), ("nothing", _EVERYTHING)):
        if isinstance(cached, TowerCache):
            course.models.vlm.see = cached if case == _EVERYTHING else cached.tower
        start = time.perf_counter()
        if case != _EVERYTHING:
            viewer = Viewer(course.settings, course.models, scratch / str(repeat), math.inf)
            viewer.lessons([lesson.example for lesson in course.training])
        course.trainer.step()
        seconds[case].append(time.perf_counter() - start)
    return seconds


def _events(reel: _Reel, clips: Sequence[Clip]) -> list[tuple[str, list[int], int]]:
    chance = random.Random(0)
    return [
        (event.text, frames, chance.randint(frames[-1], len(reel.shots)))
        for clip in clips
        for event in clip.events
        if (frames := reel.showing(clip, event))
        for _ in range(_ASKINGS)
    ]
