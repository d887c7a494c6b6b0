"""The kinds of question that benchmarks ask, and how each is put to a viewer."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from pydantic import BaseModel

from wat_pipeline.results import Frame
from wat_pipeline.thinking.question import LETTERS
from wat_training.evaluation.viewer import Posed, Viewer

YES, NO = "Yes", "No"


class Reply(BaseModel):
    text: str | None = None
    problem: str | None = None
    """Why the question could not be put or answered."""
    second: float | None = None
    """When a standing question fired."""
    evidence: list[float] = []
    """The times of the frames read."""
    watched_s: float = 0
    evictions: int = 0
    """How many had taken place by then."""


@dataclass(frozen=True, kw_only=True)
class Query:
    """A question that is answered in free text."""

    video: str
    places: tuple[str, ...] = ()
    """Where the video may lie in the user's folder."""
    group: str = ""
    task: str
    text: str
    truth: str
    at: float = math.inf
    """The last second that it may see."""

    @property
    def moments(self) -> Iterable[float]:
        """When to put it, until it has a reply."""
        return [self.at]

    def put(self, viewer: Viewer, second: float) -> Reply | None:
        answer = viewer.ask(Posed(self.text))
        return _reply(viewer, answer.text, answer.evidence)

    def is_in_time(self, reply: Reply) -> bool:
        return True


@dataclass(frozen=True, kw_only=True)
class Choice(Query):
    """Its reply and its truth are letters."""

    options: tuple[str, ...]
    history: str = ""

    def put(self, viewer: Viewer, second: float) -> Reply:
        answer = viewer.ask(Posed(self.text, self.options), self.history)
        assert answer.choice is not None
        return _reply(viewer, LETTERS[answer.choice], answer.evidence)


@dataclass(frozen=True, kw_only=True)
class YesNo(Query):
    def put(self, viewer: Viewer, second: float) -> Reply:
        answer = viewer.ask(Posed(self.text, (YES, NO)))
        return _reply(viewer, answer.text, answer.evidence)


@dataclass(frozen=True, kw_only=True)
class Standing(Query):
    """An instruction, given at `at`, to say something when its moment comes. It is polled every second."""

    due: float
    patience_s: int
    tolerance_s: int

    @property
    def moments(self) -> Sequence[float]:
        return range(int(self.at) + 1, int(max(self.due, self.at)) + self.patience_s + 1)

    def put(self, viewer: Viewer, second: float) -> Reply | None:
        standing = f"Your instruction is: {self.text}\n"
        poll = viewer.ask(Posed(f"{standing}Do the newest frames show that its moment has come now?", (YES, NO)))
        if poll.text == YES:
            answer = viewer.ask(
                Posed(f"{standing}Its moment has come now. Reply with just the words that it asks for.")
            )
            return _reply(viewer, answer.text, answer.evidence).model_copy(update={"second": second})
        return _reply(viewer, "", poll.evidence) if second == self.moments[-1] else None

    def is_in_time(self, reply: Reply) -> bool:
        return reply.second is not None and abs(reply.second - self.due) <= self.tolerance_s


@dataclass(frozen=True, kw_only=True)
class Search(Query):
    """Does the best match for the text show the event? No large model runs."""

    truth: str = YES
    showing: tuple[int, ...]
    """The seconds that do."""

    def put(self, viewer: Viewer, second: float) -> Reply:
        best = viewer.best_match(self.text)
        return _reply(viewer, YES if best.time in self.showing else NO, [best])


@dataclass(frozen=True, kw_only=True)
class Kept(Search):
    """Does long-term memory still hold a frame of the event?"""

    def put(self, viewer: Viewer, second: float) -> Reply:
        rows = viewer.keeper.memory.entries.rows
        is_kept = not set(self.showing).isdisjoint(rows["time"][rows["long_term"]].tolist())
        return _reply(viewer, YES if is_kept else NO, [])


def _reply(viewer: Viewer, text: str, evidence: Sequence[Frame]) -> Reply:
    evictions = viewer.keeper.state.counters.evicted
    return Reply(text=text, evidence=[f.time for f in evidence], watched_s=viewer.watched_s, evictions=evictions)
