"""Keeps on disk what the frozen vision tower makes of each picture, so that it sees none twice."""

import hashlib
import uuid
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

import torch
from safetensors.torch import load_file, save
from torch import Tensor

from wat_pipeline.errors import StorageError
from wat_pipeline.models.vlm import Features


@dataclass(frozen=True)
class TowerCache:
    """Stands in for `Vlm.see`. It is keyed by a picture's content, so any number of workers can share it."""

    folder: Path
    tower: Callable[[Sequence[bytes]], list[Features]]

    def __call__(self, jpegs: Sequence[bytes]) -> list[Features]:
        paths = [cache_path(self.folder, jpeg) for jpeg in jpegs]
        unseen = {path: jpeg for path, jpeg in zip(paths, jpegs, strict=True) if not path.exists()}
        for path, features in zip(unseen, self.tower(list(unseen.values())), strict=True):
            store(path, {"tokens": features.tokens.contiguous(), "grid": torch.tensor(features.grid)})
        return [Features(found["tokens"], tuple(found["grid"].tolist())) for found in map(load_file, paths)]


def cache_path(folder: Path, key: bytes) -> Path:
    digest = hashlib.sha256(key).hexdigest()
    return folder / digest[:3] / f"{digest[3:32]}.safetensors"


def store(path: Path, tensors: dict[str, Tensor]) -> None:
    """No reader ever sees part of the file."""
    draft = path.with_suffix(f".{uuid.uuid4().hex}")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        draft.write_bytes(save(tensors))
        draft.replace(path)
    except OSError as error:
        raise StorageError(
            f"{path.parent} cannot be written: {error.strerror}. Give the recipe another cache."
        ) from None
