"""Holds: windows that eviction and expiry must leave alone, as far as their quota goes."""

import numpy as np
from numpy.typing import NDArray
from pydantic import BaseModel

from wat_pipeline.memory.entries import Rows


class Hold(BaseModel):
    id: str
    since: float
    until: float
    reason: str = ""


class Holds(BaseModel):
    windows: list[Hold] = []
    quota_bytes: int = 0

    def wanted(self, rows: Rows) -> NDArray[np.bool_]:
        """The entries that show any moment of a hold."""
        inside = np.zeros(len(rows), np.bool_)
        for hold in self.windows:
            inside |= (rows["time"] <= hold.until) & ((rows["until"] > hold.since) | (rows["time"] >= hold.since))
        return inside

    def protected(self, rows: Rows) -> NDArray[np.bool_]:
        """Those that fit in the quota. The first admitted come first, so a new frame never exposes an old one."""
        inside = self.wanted(rows)
        if self.windows:
            held = np.flatnonzero(inside)
            held = held[rows["id"][held].argsort()]
            inside[held[rows["size"][held].cumsum() > self.quota_bytes]] = False
        return inside
