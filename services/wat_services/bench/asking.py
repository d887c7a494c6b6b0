"""`wat bench ask`: right answers, and the time to the first token, from the same memory and settings."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field

from tqdm import tqdm

from wat_pipeline.results import Frame
from wat_pipeline.thinking.question import LETTERS, Question
from wat_pipeline.watcher import Watcher
from wat_services.bench.rig import PAPER, new_report, scratch_watcher, stopwatch
from wat_training.clips import Clip
from wat_training.evaluation.baselines import BLIND_CHOICES
from wat_training.evaluation.benchmarks import labelled
from wat_training.evaluation.queries import Choice
from wat_training.evaluation.shots import Shot, one_stream, timed
from wat_training.report import Report, Row, Share, Spread

_TIMED_QUESTIONS = 9


@dataclass
class _Results:
    right: dict[str, list[tuple[Choice, bool]]] = field(default_factory=lambda: defaultdict(list))
    seconds: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def mark(self, method: str, asked: Choice, choice: int | None) -> None:
        self.right[method].append((asked, choice == LETTERS.index(asked.truth)))


def run(clips: Sequence[Clip], capacity: int) -> Report:
    alone, padded = one_stream(clips), one_stream(clips, 3 * capacity)
    results, unpadded = _Results(), _Results()
    with scratch_watcher(capacity=capacity, answer_tokens=1) as watcher:
        for shots, into in ((padded, results), (alone, unpadded)):
            _examine(watcher, "default", clips, shots, into)
            _examine_baselines(watcher, clips, shots, into)
    report = new_report(watcher)
    with scratch_watcher("paper", capacity=capacity, answer_tokens=1) as watcher:
        _examine(watcher, PAPER, clips, padded, results)

    report.tables = {
        f"Right answers, all clips in one stream of {len(alone)} frames": _accuracy(unpadded),
        f"Right answers, padded to {len(padded)} frames for a memory of {capacity}": _accuracy(results),
        "Seconds on the padded stream, for past questions": _speed(results),
    }
    return report


def _turns(clips: Sequence[Clip], shots: Sequence[Shot]) -> list[tuple[int, Choice]]:
    """Each question in its turn, with how many shots have passed by then."""
    asked = sorted((turn for clip in clips for turn in labelled.questions(clip, shots)), key=lambda turn: turn.at)
    return [(int(min(turn.at + 1, len(shots))), turn) for turn in asked]


def _examine(watcher: Watcher, method: str, clips: Sequence[Clip], shots: Sequence[Shot], results: _Results) -> None:
    watched = 0
    for after, turn in tqdm(_turns(clips, shots), method, disable=None, leave=False):
        watcher.add_frames("bench", timed(shots[watched:after], watched))
        watched = after
        results.mark(method, turn, watcher.ask("bench", turn.text, turn.options).choice)

    past = [asked for clip in clips for asked in clip.questions if asked.kind == "past"]
    for asked in past[:: max(1, len(past) // _TIMED_QUESTIONS)]:
        watcher.models.feature_cache.clear()  # The paper's features are pinned, and so stay cached.
        for case, options in (
            ("first token, not cached", None),
            ("first token, cached", None),
            ("choice, cached", asked.options),
        ):
            if method != PAPER or case != "first token, not cached":
                results.seconds[method, case].append(stopwatch(watcher.ask, "bench", asked.question, options)[1])
    watcher.delete("bench")


def _examine_baselines(watcher: Watcher, clips: Sequence[Clip], shots: Sequence[Shot], results: _Results) -> None:
    """The same model and prompt, with frames chosen without looking at them."""
    for after, turn in tqdm(_turns(clips, shots), "baselines", disable=None, leave=False):
        question = Question(turn.text, turn.options)
        for method, choose in BLIND_CHOICES.items():
            frames = [Frame("bench", at, at, shots[at].jpeg) for at in choose(after, watcher.thinker.usual_frames)]
            results.mark(method, turn, watcher.thinker.answer(question, frames, lambda piece: None)[1])


def _accuracy(results: _Results) -> list[Row]:
    return [
        {
            "method": method,
            "past": Share.of(ok for turn, ok in marks if turn.task == "past"),
            "past, held out": Share.of(
                ok for turn, ok in marks if turn.task == "past" and turn.group == labelled.HELD_OUT
            ),
            "now": Share.of(ok for turn, ok in marks if turn.task == "now"),
            "absent": Share.of(ok for turn, ok in marks if turn.task == "absent"),
        }
        for method, marks in results.right.items()
    ]


def _speed(results: _Results) -> list[Row]:
    medians = {key: Spread.of(seconds) for key, seconds in results.seconds.items()}
    return [
        {
            "method": method,
            "case": case,
            "seconds": spread,
            "times sooner": medians[PAPER, case.replace("not cached", "cached")].median / spread.median,
        }
        for (method, case), spread in medians.items()
    ]
