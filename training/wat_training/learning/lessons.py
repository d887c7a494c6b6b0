"""Watches each video once, as a stream is watched, and stores what memory held when each question came."""

import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from numpy.typing import NDArray
from safetensors import safe_open
from torch import Tensor

from wat_pipeline.errors import InputError
from wat_pipeline.memory.entries import ROW, Entries, Rows
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Frame
from wat_pipeline.settings import Settings
from wat_pipeline.sources.files import Source, open_source
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.storage.folder import Folder
from wat_pipeline.watching.describers import describer_for
from wat_pipeline.watching.keeper import Keeper
from wat_training.clips import LABEL_SLACK_S
from wat_training.examples import Example
from wat_training.learning.tower_cache import cache_path, store


@dataclass(frozen=True)
class Lesson:
    """An example, and the file that holds its video's memory. That had seen nothing past the question's time."""

    example: Example
    path: Path

    def entries(self) -> Entries:
        with safe_open(self.path, "pt") as file:
            rows = file.get_tensor(f"rows {self.example.moment}").numpy().view(ROW)
            places = np.searchsorted(file.get_tensor("ids").numpy(), rows["id"])
            return Entries(rows, file.get_tensor("descriptors")[places])

    def frames(self, rows: Rows) -> list[Frame]:
        with safe_open(self.path, "np") as file:
            return [
                Frame("", time, until, file.get_tensor(f"jpeg {entry_id}").tobytes())
                for entry_id, time, until in rows[["id", "time", "until"]].tolist()
            ]

    def shows_evidence(self, rows: Rows) -> NDArray[np.bool_]:
        start, end = np.reshape(self.example.evidence, (-1, 2)).T[:, :, None]
        reaches = (rows["time"] >= start - LABEL_SLACK_S) | (rows["until"] > start + LABEL_SLACK_S)
        return np.asarray((reaches & (rows["time"] <= end + LABEL_SLACK_S)).any(0))


@dataclass(frozen=True)
class Skipped:
    video: str
    reason: str


class Viewer:
    def __init__(self, settings: Settings, models: Models, cache: Path, longest_s: float) -> None:
        self._settings = settings
        self._hardware = models.hardware
        self._describer = describer_for(profile_for(settings), models)
        self._cache = cache
        self._longest_s = longest_s

    def lessons(self, examples: Sequence[Example]) -> list[Lesson | Skipped]:
        """One for each of the examples, which are all about one video."""
        video, settings = examples[0].video, self._settings
        try:
            source = open_source(video)
            faults = [self._fault(example, source.seconds) for example in examples]
            moments = sorted({example.moment for example, fault in zip(examples, faults, strict=True) if not fault})
            method = (profile_for(settings), self._describer.tag, settings.disk_budget, settings.ignore)
            path = cache_path(self._cache, ascii((source.fingerprint, moments, method, self._hardware.dtype)).encode())
            if moments and not path.exists():
                store(path, self._watch(source, moments))
        except InputError as error:
            return [Skipped(video, str(error))] * len(examples)
        return [Skipped(video, why) if why else Lesson(e, path) for e, why in zip(examples, faults, strict=True)]

    def _fault(self, example: Example, seconds: float | None) -> str:
        if min(example.moment, seconds or 0) > self._longest_s:
            return f"It runs past longest_video_s, {self._longest_s:g}."
        if seconds and any(start > seconds + LABEL_SLACK_S for start, _ in example.evidence):
            return f"Its evidence starts after its end, at {seconds:.0f} s. Give times in seconds."
        return ""

    def _watch(self, source: Source, moments: Sequence[float]) -> dict[str, Tensor]:
        tensors: dict[str, Tensor] = {}
        descriptors: dict[int, Tensor] = {}
        with tempfile.TemporaryDirectory(prefix="wat-") as scratch:
            keeper = Keeper(
                "video", Folder(Path(scratch)), self._settings, self._describer, self._hardware.memory_device
            )
            for moment, samples in zip(moments, _stretches(source.samples(), moments), strict=True):
                keeper.add(samples, gapless=True)
                if not (entries := keeper.memory.window(until=moment)):
                    raise InputError(f"{source.path} has no readable frame before a question about it.")
                tensors[f"rows {moment}"] = _bytes(entries.rows.tobytes())
                for entry_id, descriptor in zip(entries.rows["id"].tolist(), entries.descriptors.cpu(), strict=True):
                    if entry_id not in descriptors:
                        descriptors[entry_id] = descriptor.clone()
                        tensors[f"jpeg {entry_id}"] = _bytes(keeper.archive.jpegs([entry_id])[0])
        ids = sorted(descriptors)
        return {**tensors, "ids": torch.tensor(ids), "descriptors": torch.stack([descriptors[i] for i in ids])}


def by_video(examples: Sequence[Example]) -> list[list[Example]]:
    groups = defaultdict(list)
    for example in examples:
        groups[example.video].append(example)
    return list(groups.values())


def _stretches(
    samples: Iterator[Sample | Unreadable], ends: Sequence[float]
) -> Iterator[Iterator[Sample | Unreadable]]:
    """For each end, the samples since the one before."""
    upcoming = next(samples, None)

    def up_to(end: float) -> Iterator[Sample | Unreadable]:
        nonlocal upcoming
        while upcoming and upcoming.time <= end:
            yield upcoming
            upcoming = next(samples, None)

    return map(up_to, ends)


def _bytes(data: bytes) -> Tensor:
    return torch.frombuffer(bytearray(data), dtype=torch.uint8)
