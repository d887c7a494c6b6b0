"""The cheap first look at each frame: is it new, and does it follow on from the last one?"""

from dataclasses import dataclass, field

from pydantic import BaseModel

from wat_pipeline.sources.pictures import Sample
from wat_pipeline.watching.focus import NO_FOCUS, Focus, pack_focus
from wat_pipeline.watching.gate import THUMBNAIL_SIZE, ChangeGate

_SHORTEST_GAP_S = 5.0
_LONGEST_PAUSE_S = 300.0
_MISSED_FRAMES = 3


class Pace(BaseModel):
    """How often a stream's frames come, which tells a slow camera from one that was off."""

    last_time: float | None = None
    interval_s: float = 20.0

    def follows(self, time: float, *, gapless: bool) -> bool:
        """Take note of the next frame's time. False after a gap, or when time runs backwards."""
        last_time, self.last_time = self.last_time, time
        if last_time is None or time < last_time:
            return False
        patience_s = min(max(_MISSED_FRAMES * self.interval_s, _SHORTEST_GAP_S), _LONGEST_PAUSE_S)
        self.interval_s = time - last_time
        return gapless or self.interval_s <= patience_s

    def interrupt(self) -> None:
        """The next frame starts a new run, whenever it comes."""
        self.last_time = None


@dataclass(frozen=True)
class Sighting:
    time: float
    follows: bool
    """Whether the previous picture stood until now."""
    jpeg: bytes = b""
    """Empty when the frame shows nothing new."""
    focus: Focus = field(default_factory=NO_FOCUS.copy)


def look(sample: Sample, gate: ChangeGate | None, *, follows: bool) -> Sighting:
    if gate is None:
        return Sighting(sample.time, follows, sample.picture.jpeg())
    if not gate.admits(sample.picture.thumbnail(THUMBNAIL_SIZE), force=not follows):
        return Sighting(sample.time, follows)
    return Sighting(sample.time, follows, sample.picture.jpeg(), pack_focus(gate.changed))
