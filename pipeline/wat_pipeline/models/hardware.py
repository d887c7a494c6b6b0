"""Chooses the device, the number format and the default model for this machine."""

from dataclasses import dataclass

import torch

from wat_pipeline.errors import InputError

SMALL_VLM = "HuggingFaceTB/SmolVLM2-500M-Video-Instruct"
LARGE_VLM = "Qwen/Qwen2.5-VL-7B-Instruct"
_LARGE_VLM_BYTES = 21e9  # 16.6 GB of weights, plus SigLIP2, the feature cache and working room.


@dataclass(frozen=True)
class Hardware:
    device: torch.device
    dtype: torch.dtype

    @classmethod
    def choose(cls, device: str | None = None, dtype: str | None = None) -> "Hardware":
        best = torch.accelerator.current_accelerator(check_available=True) or torch.device("cpu")
        try:
            chosen = torch.zeros(1, device=device or best).cpu().to(device or best).device
        except Exception:  # Each back end has its own way to say that it is missing.
            raise InputError(f"The device {device!r} is not available. This machine has {best}.") from None
        return cls(chosen, getattr(torch, dtype) if dtype else _fastest_dtype(chosen))

    @property
    def default_vlm(self) -> str:
        has_room = (
            self.device.type == "cuda"
            and self.dtype.itemsize == 2
            and torch.cuda.get_device_properties(self.device).total_memory >= _LARGE_VLM_BYTES
        )
        return LARGE_VLM if has_room else SMALL_VLM

    @property
    def memory_device(self) -> torch.device:
        """Where eviction runs. It needs float64 for times, which Apple's GPUs lack."""
        return self.device if self.device.type == "cuda" else torch.device("cpu")

    def __str__(self) -> str:
        if self.device.type == "cuda":
            name = torch.cuda.get_device_name(self.device)
        else:
            name = f"{torch.cpu.get_capabilities()['cpu_name']}, {torch.get_num_threads()} threads"
        return f"{self.device} ({name}), {str(self.dtype).removeprefix('torch.')}"


def _fastest_dtype(device: torch.device) -> torch.dtype:
    if device.type == "cpu":
        # Without native instructions, bfloat16 is slower than float32.
        return torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32
    if device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False):
        return torch.bfloat16
    return torch.float16
