"""SigLIP2 puts pictures and phrases in one space."""

import math
from collections.abc import Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import torch
from tokenizers import Tokenizer
from torch import Tensor
from torch.nn import functional
from transformers import AutoConfig, SiglipImageProcessor, SiglipTextModel, SiglipVisionModel

from wat_pipeline.errors import ModelError
from wat_pipeline.models import kernels, pixels
from wat_pipeline.models.hardware import Hardware
from wat_pipeline.models.hub import load_weights, model_files

# Pooling gives a patch that changed e^2, about 7, times its usual attention. A passer-by then counts
# for about as much as the scene around them.
_FOCUS_BIAS = 2.0


class Siglip:
    """Each tower loads at first use: watching needs no text, and a repeated question no pictures."""

    def __init__(self, name: str, hardware: Hardware, *, fast_kernels: bool) -> None:
        self.name = name
        self._hardware = hardware
        self._fast_kernels = fast_kernels

    @torch.inference_mode()
    def embed_pictures(self, jpegs: Sequence[bytes], focus: Tensor) -> Tensor:
        """One vector a picture. `focus` is a boolean grid for each, true where the picture changed."""
        processor, tower = self._vision
        head = tower.head
        batch = processor(pixels.decode(jpegs), return_tensors="pt").pixel_values
        patches = tower(batch.to(tower.device)).last_hidden_state
        side = math.isqrt(patches.shape[1])
        bias = functional.interpolate(focus[:, None] * _FOCUS_BIAS, (side, side)).flatten(1).to(patches)
        probe = head.probe.expand(len(patches), -1, -1)
        pooled = head.attention(probe, patches, patches, key_padding_mask=bias)[0][:, 0]
        vectors: Tensor = pooled + head.mlp(head.layernorm(pooled))
        return vectors

    @torch.inference_mode()
    def embed_text(self, text: str) -> Tensor:
        tokenizer, tower = self._text
        ids = torch.tensor([tokenizer.encode(text.lower()).ids], device=tower.device)  # As it was trained.
        vector: Tensor = tower(ids).pooler_output[0]
        return vector

    @cached_property
    def _vision(self) -> tuple[SiglipImageProcessor, SiglipVisionModel]:
        with model_files(self.name) as folder:
            tower = self._load(SiglipVisionModel, folder)
            processor = SiglipImageProcessor.from_pretrained(folder)
        tower.use_head = False  # embed_pictures pools for itself.
        if self._fast_kernels:
            kernels.speed_up(tower)
        return processor, tower

    @cached_property
    def _text(self) -> tuple[Tokenizer, SiglipTextModel]:
        with model_files(self.name) as folder:
            tower = self._load(SiglipTextModel, folder)
            tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
        # The tower reads its last position, so every text is brought to the full length.
        tokenizer.enable_truncation(tower.config.max_position_embeddings)
        tokenizer.enable_padding(length=tower.config.max_position_embeddings, pad_id=0)
        return tokenizer, tower

    def _load(self, tower: type[SiglipVisionModel | SiglipTextModel], folder: Path) -> Any:
        if (found := AutoConfig.from_pretrained(folder).model_type) != "siglip":
            raise ModelError(f"{self.name} is a {found} model. Descriptors need a fixed-resolution SigLIP2.")
        return load_weights(tower, folder, self._hardware)
