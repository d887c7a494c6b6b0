"""The cheap first look at each frame: is it new, and does it follow on from the last one?"""

from dataclasses import dataclass, field

from pydantic import BaseModel

from wat_pipeline.errors import InputError
from wat_pipeline.sources.pictures import Picture, Sample
from wat_pipeline.watching.focus import NO_FOCUS, Focus, pack_focus
from wat_pipeline.watching.gate import THUMBNAIL_SIZE, ChangeGate

_SHORTEST_GAP_S = 5.0
_LONGEST_PAUSE_S = 300.0
_MISSED_FRAMES = 3


class Pace(BaseModel):
    """Where a run of frames has got to. How often they come tells a slow camera from one that was off."""

    last_time: float | None = None
    interval_s: float = 20.0
    entry_id: int | None = None
    """The entry whose picture still stands."""
    shows: float | None = None
    """The time by which a sender that does its own gating knows that picture."""

    @property
    def patience_s(self) -> float:
        """Any longer pause is a gap."""
        return min(max(_MISSED_FRAMES * self.interval_s, _SHORTEST_GAP_S), _LONGEST_PAUSE_S)

    def follows(self, time: float, *, gapless: bool) -> bool:
        """Take note of the next frame's time. False after a gap, or when time runs backwards."""
        last_time, self.last_time = self.last_time, time
        if last_time is None or time < last_time:
            return False
        patience_s, self.interval_s = self.patience_s, time - last_time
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


@dataclass(frozen=True)
class Judged:
    """A frame that has been through a gate at its camera."""

    time: float
    picture: Picture | None
    """A repeat needs none, but brings one now and then, in case memory has lost the first."""
    repeats: float | None
    """The time of the picture that it repeats, unless it is new."""
    focus: Focus


@dataclass
class Lookout:
    """Follows one feed of frames. A stream has two when recordings are added beside its camera."""

    gate: ChangeGate | None
    pace: Pace = field(default_factory=Pace)

    def look(self, sample: Sample | Judged, *, gapless: bool) -> Sighting | None:
        """None if the picture turns out to be unreadable."""
        follows = self.pace.follows(sample.time, gapless=gapless)
        try:
            if isinstance(sample, Judged):
                return self._trust(sample, follows=follows)
            if self.gate is None:
                return Sighting(sample.time, follows, sample.picture.jpeg())
            if not self.gate.admits(sample.picture.thumbnail(THUMBNAIL_SIZE), force=not follows):
                return Sighting(sample.time, follows)
            return Sighting(sample.time, follows, sample.picture.jpeg(), pack_focus(self.gate.changed))
        except InputError:
            self.pace.interrupt()  # The gate may now hold a picture that memory does not.
            return None

    def _trust(self, frame: Judged, *, follows: bool) -> Sighting:
        is_new = frame.repeats is None
        if follows and not is_new and frame.repeats == self.pace.shows:
            return Sighting(frame.time, follows=True)
        if frame.picture is None:  # It repeats a picture that never came, so it tells nothing.
            self.pace.interrupt()
            return Sighting(frame.time, follows=False)
        self.pace.shows = frame.time if is_new else frame.repeats
        return Sighting(frame.time, follows and is_new, frame.picture.jpeg(), frame.focus)
