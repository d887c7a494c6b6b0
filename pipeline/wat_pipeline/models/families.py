"""What differs between the supported vision-language models."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor
from transformers import AutoConfig, AutoModelForImageTextToText, AutoProcessor
from transformers.vision_utils import get_vision_window_index

from wat_pipeline.errors import ModelError
from wat_pipeline.models import kernels, pixels
from wat_pipeline.models.hardware import Hardware
from wat_pipeline.models.hub import load_weights, model_files
from wat_pipeline.models.vlm import Features, Vlm

_QWEN_SIDE = 448


class SmolVlm(Vlm):
    reply_lead = " "
    answer_cue = " Answer:"
    favours_letters = True

    def __init__(self, model: Any, processor: Any) -> None:
        super().__init__(model, processor, model.model.connector.modality_projection)

    def _encode_batch(self, jpegs: Sequence[bytes]) -> list[Features]:
        # Each picture is one tile, as the model sees a video's frames.
        prepare = self.processor.image_processor
        batch = prepare(
            [pixels.decode(jpegs)], do_image_splitting=False, size=prepare.max_image_size, return_tensors="pt"
        )
        tower, connector = self.model.model.vision_model, self.model.model.connector
        patches = tower(batch.pixel_values[0].to(tower.device, tower.dtype)).last_hidden_state
        maps = connector.pixel_shuffle(patches, connector.scale_factor)
        side = math.isqrt(maps.shape[1])
        return [Features(tokens, (side, side)) for tokens in maps]

    def _placeholder(self, features: Features) -> str:
        names = self.processor
        pads = names.image_token * len(features.tokens)
        return f"{names.fake_image_token}{names.global_image_token}{pads}{names.fake_image_token}"


class QwenVl(Vlm):
    def __init__(self, model: Any, processor: Any, *, square_frames: bool) -> None:
        super().__init__(model, processor, model.model.visual.merger)
        self._square_frames = square_frames
        self._merge = model.config.vision_config.spatial_merge_size

    def _encode_batch(self, jpegs: Sequence[bytes]) -> list[Features]:
        pictures = pixels.decode(jpegs)
        if self._square_frames:
            pictures = [picture.resize((_QWEN_SIDE, _QWEN_SIDE)) for picture in pictures]
        areas = {"shortest_edge": 56**2, "longest_edge": _QWEN_SIDE**2}  # Despite their names.
        batch = self.processor.image_processor(pictures, size=areas, return_tensors="pt").to(self.model.device)
        tower = self.model.model.visual
        patches = self.model.get_image_features(batch.pixel_values, batch.image_grid_thw).last_hidden_state
        # The tower leaves its patches in the order of its attention windows.
        order = get_vision_window_index(batch.image_grid_thw, self._merge, tower.window_size, tower.patch_size)[0]
        grids = (batch.image_grid_thw[:, 1:] // self._merge).tolist()
        maps = patches.unflatten(0, (-1, self._merge**2))[order.argsort()].split([math.prod(grid) for grid in grids])
        return [Features(tokens, (rows, columns)) for tokens, (rows, columns) in zip(maps, grids, strict=True)]

    def _placeholder(self, features: Features) -> str:
        return str(self.processor.image_token) * len(features.tokens)

    def _positions(self, ids: Tensor, pictures: Sequence[Features]) -> Tensor:
        """Time, row and column for each token."""
        grids = [(1, rows * self._merge, columns * self._merge) for rows, columns in (p.grid for p in pictures)]
        is_picture = (ids == self.model.config.image_token_id).int()
        positions: Tensor = self.model.model.get_rope_index(ids, is_picture, torch.tensor(grids))[0]
        return positions


def load_vlm(name: str, hardware: Hardware, *, square_frames: bool, fast_kernels: bool) -> Vlm:
    with model_files(name) as folder:
        family = AutoConfig.from_pretrained(folder).model_type
        if family not in ("smolvlm", "qwen2_5_vl"):
            raise ModelError(
                f"{name} is a {family} model, and WAT itself runs SmolVLM2 and Qwen2.5-VL. "
                "Serve it with an OpenAI-compatible server, and set api_url."
            )
        model = load_weights(AutoModelForImageTextToText, folder, hardware)
        processor = AutoProcessor.from_pretrained(folder)
    if family == "qwen2_5_vl":
        return QwenVl(model, processor, square_frames=square_frames)
    if fast_kernels:
        kernels.speed_up(model.model.vision_model)
    return SmolVlm(model, processor)
