"""`wat bench ask`: right answers, and the time to the first token, from the same memory and settings."""

from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from tqdm import tqdm

from wat_pipeline.results import Frame
from wat_pipeline.thinking.question import Question
from wat_pipeline.watcher import Watcher
from wat_services.bench.footage import Shot, one_stream, timed
from wat_services.bench.rig import PAPER, new_report, scratch_watcher, stopwatch
from wat_training.clips import Clip, LabelledQuestion
from wat_training.report import Report, Row, Share, Spread

_TIMED_QUESTIONS = 9


@dataclass(frozen=True)
class _Turn:
    """A question, and how much of the stream has passed when it is asked."""

    clip: Clip
    asked: LabelledQuestion
    after: int


@dataclass
class _Results:
    right: dict[str, list[tuple[_Turn, bool]]] = field(default_factory=lambda: defaultdict(list))
    seconds: dict[tuple[str, str], list[float]] = field(default_factory=lambda: defaultdict(list))

    def mark(self, method: str, turn: _Turn, choice: int | None) -> None:
        self.right[method].append((turn, choice == turn.asked.answer))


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


def _turns(clips: Sequence[Clip], shots: Sequence[Shot]) -> list[_Turn]:
    """Questions about now come at their moment, and all others at the end."""
    turns = []
    for clip in clips:
        for asked in clip.questions:
            after = len(shots)
            if asked.kind == "now" and asked.ask_at is not None:
                own = [at for at, shot in enumerate(shots) if shot.clip is clip]
                after = 1 + max((at for at in own if shots[at].second <= asked.ask_at), default=own[0])
            turns.append(_Turn(clip, asked, after))
    return sorted(turns, key=lambda turn: turn.after)


def _examine(watcher: Watcher, method: str, clips: Sequence[Clip], shots: Sequence[Shot], results: _Results) -> None:
    watched = 0
    for turn in tqdm(_turns(clips, shots), method, disable=None, leave=False):
        watcher.add_frames("bench", timed(shots[watched : turn.after], watched))
        watched, asked = turn.after, turn.asked
        answer = watcher.ask("bench", asked.question, asked.options)
        results.mark(method, turn, answer.choice)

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
    count = watcher.thinker.usual_frames
    baselines: dict[str, Callable[[int], Sequence[int]]] = {
        "no frames": lambda seen: [],
        "last 4 frames": lambda seen: range(seen)[-4:],
        f"{count} evenly spaced frames": lambda seen: [int((k + 0.5) * seen / count) for k in range(count)],
    }
    for turn in tqdm(_turns(clips, shots), "baselines", disable=None, leave=False):
        question = Question(turn.asked.question, turn.asked.options)
        for method, choose in baselines.items():
            frames = [Frame("bench", at, at, shots[at].jpeg) for at in choose(turn.after)]
            results.mark(method, turn, watcher.thinker.answer(question, frames, lambda piece: None)[1])


def _accuracy(results: _Results) -> list[Row]:
    return [
        {
            "method": method,
            "past": Share.of(ok for turn, ok in marks if turn.asked.kind == "past"),
            "past, held out": Share.of(ok for turn, ok in marks if turn.asked.kind == "past" and turn.clip.held_out),
            "now": Share.of(ok for turn, ok in marks if turn.asked.kind == "now"),
            "absent": Share.of(ok for turn, ok in marks if turn.asked.kind == "absent"),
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
