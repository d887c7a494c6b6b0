"""Descriptors: the unit vectors by which frames are compared with each other and with words."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Protocol

import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn.functional import normalize

from wat_pipeline.models.vlm import Features
from wat_pipeline.profiles import Profile
from wat_pipeline.sources.jpegs import encode
from wat_pipeline.watching.focus import NO_FOCUS, Focus, unpack_focus

if TYPE_CHECKING:  # Those who only use descriptions need not import transformers.
    from wat_pipeline.models.models import Models


@dataclass(frozen=True)
class Description:
    descriptor: Tensor
    pinned: Features | None = None
    """Features that stay in the feature cache for as long as this reference lives."""


class Describer(Protocol):
    @property
    def tag(self) -> str:
        """Names the model and the method. Descriptors with different tags are never compared."""

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]: ...

    def embed(self, text: str) -> Tensor: ...


@dataclass(frozen=True)
class SiglipDescriber:
    """SigLIP2's vector, leaning towards the part of the picture that changed."""

    models: "Models"

    @property
    def tag(self) -> str:
        return f"{self.models.siglip.name} focused"

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        grids = torch.from_numpy(np.stack([unpack_focus(bits) for bits in focus]))
        vectors = self.models.siglip.embed_pictures(jpegs, grids)
        return [Description(vector) for vector in normalize(vectors.float())]

    def embed(self, text: str) -> Tensor:
        return normalize(self.models.siglip.embed_text(text).float(), dim=0)


@dataclass(frozen=True)
class VlmDescriber:
    """As published: the vision-language model's feature map averaged over space."""

    models: "Models"

    @property
    def tag(self) -> str:
        return f"{self.models.vlm_tag} mean"

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        maps = self.models.vlm.encode(jpegs)
        return [
            Description(features.descriptor, self.models.feature_cache.pin(jpeg, features))
            for jpeg, features in zip(jpegs, maps, strict=True)
        ]

    def embed(self, text: str) -> Tensor:
        return self.models.vlm.embed_text(text)


def describer_for(profile: Profile, models: "Models") -> Describer:
    return SiglipDescriber(models) if profile.descriptor == "siglip" else VlmDescriber(models)


def warm_up(describer: Describer) -> None:
    """Load its model, or fail, now."""
    describer.describe([encode(Image.new("RGB", (8, 8)))], [NO_FOCUS])
