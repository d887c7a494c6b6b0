"""The table of a stream's entries, in time order."""

import bisect

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from wat_pipeline.watching.focus import FOCUS_BYTES

ROW = np.dtype(
    [
        ("id", "<i8"),  # Counts admissions.
        ("time", "<f8"),  # When the picture was taken.
        ("until", "<f8"),  # How long the scene stayed that way.
        ("size", "<i4"),  # Of the JPEG, in bytes.
        ("focus", "u1", FOCUS_BYTES),
        ("long_term", "?"),  # False once only short-term memory holds it.
    ]
)
Rows = NDArray[np.void]

_SPARE_ROWS = 256  # Doubling would waste up to half of a stream's RAM.


class Entries:
    """Rows and their descriptors. The JPEGs are kept elsewhere."""

    def __init__(self, rows: Rows, descriptors: Tensor) -> None:
        self._rows = rows
        self._descriptors = descriptors.half()
        self._count = len(rows)

    @staticmethod
    def nothing() -> tuple[Rows, Tensor]:
        return np.empty(0, ROW), torch.empty(0, 0)

    def __len__(self) -> int:
        return self._count

    @property
    def rows(self) -> Rows:
        return self._rows[: self._count]

    @property
    def descriptors(self) -> Tensor:
        return self._descriptors[: self._count]

    @property
    def overhead_bytes(self) -> int:
        """What storing an entry adds to its JPEG."""
        return ROW.itemsize + 2 * self._descriptors.shape[1]

    def insert(self, row: Rows, descriptor: Tensor) -> None:
        """Add one entry, after any others of the same time."""
        if self._count == len(self._rows):
            self._rows = np.concatenate([self._rows, np.zeros(_SPARE_ROWS, ROW)])
            spare = self._descriptors.new_zeros(_SPARE_ROWS, len(descriptor))
            self._descriptors = torch.cat([self._descriptors, spare]) if self._count else spare
        end = self._count
        at = bisect.bisect_right(self.rows["time"], row["time"])
        if at < end:
            self._rows[at + 1 : end + 1] = self._rows[at:end]
            self._descriptors[at + 1 : end + 1] = self._descriptors[at:end].clone()
        self._rows[at] = row
        self._descriptors[at] = descriptor
        self._count += 1

    def remove(self, doomed: NDArray[np.bool_]) -> None:
        kept = self.select(~doomed)
        self._rows, self._descriptors, self._count = kept._rows, kept._descriptors, len(kept)

    def select(self, chosen: NDArray[np.bool_]) -> "Entries":
        """A copy of the chosen entries."""
        return Entries(self.rows[chosen], self.descriptors[torch.from_numpy(chosen)])
