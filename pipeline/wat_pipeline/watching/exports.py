"""Reads frames out of a stream as they are, for evidence."""

import math

import numpy as np

from wat_pipeline.errors import NotFoundError
from wat_pipeline.memory.entries import Entries, Rows
from wat_pipeline.memory.timeline import Period, periods
from wat_pipeline.results import Frame
from wat_pipeline.times import Window, format_time
from wat_pipeline.watching.keeper import Keeper

_PAGE = 32


def frame_at(time: float | None, keeper: Keeper) -> Frame:
    """The picture that stood at that time, or else the newest."""
    rows = keeper.memory.entries.rows
    if time is not None:
        rows = rows[keeper.memory.showing(time, time)]
    if not len(rows):
        raise NotFoundError("Memory has no frame" + ("." if time is None else f" of {format_time(time)}."))
    return keeper.frames(rows[-1:])[0]


class Export:
    """A window's frames, a page at a time, while the stream goes on. Its timeline tells of what was really sent."""

    def __init__(self, window: Window) -> None:
        self._window = window
        self._remaining: Rows | None = None
        self._sent = [Entries.nothing()[0]]

    def next_frames(self, keeper: Keeper) -> list[Frame]:
        rows = keeper.memory.entries.rows
        wanted = rows[keeper.memory.showing(*self._window)] if self._remaining is None else self._remaining
        wanted = wanted[np.isin(wanted["id"], rows["id"])]
        frames = keeper.frames(wanted[:_PAGE])
        self._sent.append(wanted[:_PAGE])
        self._remaining = wanted[_PAGE:]
        return frames

    def periods(self, keeper: Keeper) -> list[Period]:
        """They fill the window, or the stream's time where the window is open."""
        since, until = self._window
        ends = [(end, end) for end in self._window if math.isfinite(end)]
        whole = periods(np.concatenate(self._sent), [*keeper.state.watched, *ends])
        cut = (Period(period.kind, max(period.start, since), min(period.end, until)) for period in whole)
        return [period for period in cut if period.start < period.end]
