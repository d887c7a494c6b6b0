"""Chooses which of the vision-language model's weights train. Its vision tower never does."""

import torch
from torch import nn
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import MixedPrecisionPolicy, fully_shard, register_fsdp_forward_method

from wat_pipeline.errors import InputError
from wat_pipeline.models.vlm import Vlm
from wat_training.learning import team
from wat_training.recipes import Recipe


def unfreeze(vlm: Vlm, recipe: Recipe) -> None:
    if vlm.model.dtype == torch.float16:
        raise InputError("Gradients underflow in float16. Set dtype to bfloat16 or float32.")
    decoder = vlm.model.get_decoder()
    if recipe.trains == "lora":
        from peft import LoraConfig, inject_adapter_in_model  # It takes seconds to import.

        # With alpha equal to the rank, an adapter adds plainly B times A, as `Trained.update_vlm` expects.
        config = LoraConfig(r=recipe.lora_rank, lora_alpha=recipe.lora_rank, target_modules="all-linear")
        inject_adapter_in_model(config, decoder)
    else:
        decoder.requires_grad_()
        vlm.model.get_output_embeddings().requires_grad_()
    vlm.projector.requires_grad_()
    for weight in vlm.model.parameters():
        if weight.requires_grad:
            weight.data = weight.data.float()  # Bfloat16 would round most updates away.
    if recipe.activation_checkpointing:
        decoder.train().activation_checkpointing_enable()


def shard(root: nn.Module, vlm: Vlm, dtype: torch.dtype, methods: list[str]) -> None:
    """Spread the model's trained weights over the workers with FSDP2. Only the root's `methods` may use them."""
    mesh = init_device_mesh(vlm.model.device.type, (team.size(),))
    policy = MixedPrecisionPolicy(param_dtype=dtype, reduce_dtype=torch.float32, cast_forward_inputs=False)
    whole = set(root.parameters()) - {weight for weight in vlm.model.parameters() if weight.requires_grad}
    for module in (*vlm.model.get_decoder().layers, root):
        fully_shard(module, mesh=mesh, mp_policy=policy, reshard_after_forward=True, ignored_params=whole)
    for method in methods:
        register_fsdp_forward_method(root, method)
