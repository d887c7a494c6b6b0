import pytest
import torch

from wat_pipeline import InputError
from wat_pipeline.models.hardware import SMALL_VLM, Hardware


@pytest.mark.parametrize(("native", "dtype"), [(True, torch.bfloat16), (False, torch.float32)])
def test_a_cpu_gets_bfloat16_only_if_it_has_the_instructions(monkeypatch, native, dtype):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": native})
    hardware = Hardware.choose("cpu")
    assert (hardware.dtype, hardware.default_vlm) == (dtype, SMALL_VLM)


@pytest.mark.parametrize("device", ["cuda:99", "gpu", "meta"])
def test_a_missing_device_is_named(device):
    with pytest.raises(InputError, match=device):
        Hardware.choose(device)
