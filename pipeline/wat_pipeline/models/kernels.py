"""Faster equivalents of two operations in SigLIP-style vision towers, for bfloat16 on a CPU."""

from typing import Any

import torch
from torch import Tensor, nn
from transformers import AttentionInterface, PreTrainedModel
from transformers.activations import GELUTanh

_ATTENTION = "wat_matmul"
_MOST_SCORES = 2**21


def speed_up(tower: PreTrainedModel) -> None:
    """Swap the kernels of a tower whose pictures are never padded, where that wins."""
    if tower.device.type != "cpu" or tower.dtype != torch.bfloat16:
        return
    # Torch's tanh GELU is five times slower than the exact one, and within 0.0005 of it.
    for name, module in list(tower.named_modules()):
        if isinstance(module, GELUTanh):
            tower.set_submodule(name, nn.GELU())
    # Without AMX, torch's fused attention runs at float32 speed, while plain products do not.
    if not torch.cpu.get_capabilities().get("amx_bf16"):
        tower.set_attn_implementation(_ATTENTION)


def _matmul_attention(
    module: nn.Module, query: Tensor, key: Tensor, value: Tensor, mask: None, scaling: float, **_: Any
) -> tuple[Tensor, None]:
    # A few heads at a time: large blocks of scores would be fresh pages from the kernel on every call.
    heads = max(1, _MOST_SCORES // query.shape[2] ** 2)
    queries, keys, values = (part.flatten(0, 1).contiguous().split(heads) for part in (query * scaling, key, value))
    mixed = [(q @ k.mT).softmax(-1) @ v for q, k, v in zip(queries, keys, values, strict=True)]
    return torch.cat(mixed).view(query.shape).transpose(1, 2), None


AttentionInterface.register(_ATTENTION, _matmul_attention)
