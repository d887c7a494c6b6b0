"""The RAM and disk that one stream takes, as its footage grows tenfold."""

import gc
import tempfile
import tracemalloc
from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import torch
from torch import Tensor

from wat_pipeline.settings import load_settings
from wat_pipeline.sources.pictures import Sample, open_still
from wat_pipeline.storage.folder import Folder
from wat_pipeline.watching.describers import Description
from wat_pipeline.watching.focus import Focus
from wat_pipeline.watching.keeper import Keeper
from wat_services.bench.simulation import Described
from wat_training.report import Row

_BUDGET = 50_000_000
_FILLINGS = 1.5  # How many times over the first reading has filled the budget.


class _Recorded:
    """A describer that looks up what the real one said."""

    tag = "recorded"

    def __init__(self, pool: Sequence[Described]) -> None:
        self._descriptors = {item.shot.jpeg: item.descriptor for item in pool}

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        return [Description(self._descriptors[jpeg]) for jpeg in jpegs]

    def embed(self, text: str) -> Tensor:
        raise TypeError("Only pictures were recorded.")


class _MeteredFolder(Folder):
    peak_bytes = 0

    def create(self, name: str, data: bytes) -> None:
        super().create(name, data)
        self.peak_bytes = max(self.peak_bytes, sum(file.stat().st_size for file in self.path.iterdir()))


def measure(pool: Sequence[Described]) -> list[Row]:
    first = int(_FILLINGS * _BUDGET * len(pool) / sum(len(item.shot.jpeg) for item in pool))
    samples = (Sample(time, open_still(item.shot.jpeg, "a frame")) for time, item in enumerate(cycle(pool)))
    settings, describer = load_settings(profile="default", disk_budget=_BUDGET), _Recorded(pool)
    rows: list[Row] = []
    with tempfile.TemporaryDirectory() as path:
        folder = _MeteredFolder(Path(path))
        tracemalloc.start()
        keeper = Keeper("bench", folder, settings, describer, torch.device("cpu"))
        for frames, more in ((first, first), (10 * first, 9 * first)):
            keeper.add(islice(samples, more))
            keeper.save()
            gc.collect()
            entries = keeper.memory.entries
            # Python's tracing sees all but the storage of tensors.
            ram = tracemalloc.get_traced_memory()[0] + entries.descriptors.untyped_storage().nbytes()
            rows.append(
                {
                    "frames": frames,
                    "entries": len(entries),
                    "RAM, MB": ram / 1e6,
                    "2 MB + 2.5 kB an entry": 2 + 0.0025 * len(entries),
                    "peak disk, MB": folder.peak_bytes / 1e6,
                    "disk budget, MB": _BUDGET / 1e6,
                }
            )
        tracemalloc.stop()
    return rows
