"""Keeps one video's descriptors on disk, so that comparing memories does not describe each frame again."""

import hashlib
from collections.abc import Sequence
from pathlib import Path

from safetensors.torch import load_file, save
from torch import Tensor

from wat_pipeline.storage.folder import Folder
from wat_pipeline.watching.describers import Describer, Description
from wat_pipeline.watching.focus import Focus


class CachedDescriber:
    def __init__(self, describer: Describer, path: Path) -> None:
        self._describer = describer
        self._path = path
        self._known = load_file(path) if path.exists() else {}
        self._saved = len(self._known)

    @property
    def tag(self) -> str:
        return self._describer.tag

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        keys = [hashlib.sha256(jpeg + bits.tobytes()).hexdigest() for jpeg, bits in zip(jpegs, focus, strict=True)]
        if new := [at for at, key in enumerate(keys) if key not in self._known]:
            described = self._describer.describe([jpegs[at] for at in new], [focus[at] for at in new])
            for at, description in zip(new, described, strict=True):
                self._known[keys[at]] = description.descriptor.half().cpu()  # As memory holds them.
        return [Description(self._known[key]) for key in keys]

    def embed(self, text: str) -> Tensor:
        return self._describer.embed(text)

    def save(self) -> None:
        if len(self._known) > self._saved:
            self._path.parent.mkdir(exist_ok=True)
            Folder(self._path.parent).create(self._path.name, save(self._known))
