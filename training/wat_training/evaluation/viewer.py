"""Watches one video once, in time order. What lies ahead is not yet in memory, so no question can see it."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from wat_pipeline.errors import InputError, ModelError, WatError
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Answer, Frame
from wat_pipeline.settings import Settings
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.thinking import evidence
from wat_pipeline.thinking.question import Question
from wat_pipeline.thinking.thinker import Thinker
from wat_pipeline.times import check_window
from wat_pipeline.watching.keeper import Keeper
from wat_training.evaluation.baselines import BLIND_CHOICES, BlindChoice

Samples = Callable[[], Iterator[Sample | Unreadable]]

_ALL_SO_FAR = check_window(None, None)


class BrokenVideoError(WatError):
    """The rest of a video cannot be watched."""


class UnansweredError(WatError):
    """One question got no answer. The next may."""


class Posed(Question):
    def __post_init__(self) -> None:
        """A server's limits do not apply: the benchmarks have empty options, and very long ones."""


class Viewer:
    def __init__(self, samples: Samples, keeper: Keeper, thinker: Thinker, settings: Settings) -> None:
        self.keeper = keeper
        self.watched_s = -1.0
        self._thinker = thinker
        self._settings = settings
        self._samples = _blaming_the_video(samples)
        self._ahead: Sample | Unreadable | None = None

    def watch_until(self, second: float) -> None:
        self.keeper.add(self._samples_until(second), gapless=True)
        if not self.keeper.memory.entries:
            raise UnansweredError("The video has no readable frame by the time of the question.")

    def ask(self, question: Posed, history: str = "") -> Answer:
        """The model also reads the history, but frames are found for the question alone."""
        self._thinker.load()  # A model that cannot be loaded ends the run.
        frames = self._evidence(question)
        try:
            text, choice = self._thinker.answer(replace(question, text=history + question.text), frames, lambda _: None)
        except (InputError, ModelError) as error:
            raise UnansweredError(str(error)) from None
        return Answer(text, choice, frames, self.watched_s)

    def best_match(self, phrase: str) -> Frame:
        return self._thinker.search(phrase, 1, _ALL_SO_FAR, [lambda read: read(self.keeper)])[0]

    def _evidence(self, question: Question) -> list[Frame]:
        return self._thinker.gather(question, _ALL_SO_FAR, self.keeper).frames

    def _samples_until(self, second: float) -> Iterator[Sample | Unreadable]:
        while self.watched_s < second:
            self._ahead = sample = self._ahead or next(self._samples, None)
            if sample is None or sample.time > second:
                return
            self._ahead, self.watched_s = None, sample.time
            yield sample


class LongTermViewer(Viewer):
    """The paper's "LTM only": short-term memory is neither read nor fused with the question."""

    def _evidence(self, question: Question) -> list[Frame]:
        entries, vector = self.keeper.memory.entries, self._thinker.finder.embed(question.text)
        is_published = profile_for(self._settings).evidence == "published"
        usual = evidence.PUBLISHED_RETRIEVED if is_published else self._thinker.usual_frames
        scores = entries.descriptors.to(vector) @ vector
        rows = evidence.best_long_term(entries, scores, self._settings.evidence_frames or usual)
        return self.keeper.frames(entries.rows[rows if is_published else sorted(rows)])


class BlindViewer(Viewer):
    """Chooses among all frames so far by position alone. It is allowed at least as many as the method reads."""

    def __init__(
        self, choose: BlindChoice, samples: Samples, keeper: Keeper, thinker: Thinker, settings: Settings
    ) -> None:
        super().__init__(samples, keeper, thinker, settings)
        self._choose = choose
        self._seen: list[Frame] = []

    def _evidence(self, question: Question) -> list[Frame]:
        allowed = max(len(super()._evidence(question)), self._settings.evidence_frames or self._thinker.usual_frames)
        return [self._seen[at] for at in self._choose(len(self._seen), allowed)]

    def _samples_until(self, second: float) -> Iterator[Sample | Unreadable]:
        for sample in super()._samples_until(second):
            if isinstance(sample, Sample):
                self._seen.append(Frame(self.keeper.state.stream, sample.time, sample.time, sample.picture.jpeg()))
            yield sample


METHOD, LONG_TERM_ONLY = "the profile's own", "long-term memory only"

VIEWERS: dict[str, Callable[[Samples, Keeper, Thinker, Settings], Viewer]] = {
    METHOD: Viewer,
    LONG_TERM_ONLY: LongTermViewer,
    **{name: partial(BlindViewer, choose) for name, choose in BLIND_CHOICES.items()},
}
"""By the evidence that they read."""


def _blaming_the_video(samples: Samples) -> Iterator[Sample | Unreadable]:
    """Tells a video's faults, which a run outlasts, from others, such as an eviction rule's."""
    try:
        yield from samples()
    except InputError as error:
        raise BrokenVideoError(str(error)) from None
