"""The folder that `wat train` leaves, and that the setting `trained` names."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

import torch
from pydantic import BaseModel, ValidationError
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file
from torch import nn

from wat_pipeline.errors import InputError, ModelError
from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings

MANIFEST, FUSION_WEIGHTS, VLM_WEIGHTS = "wat.json", "fusion.safetensors", "vlm.safetensors"


class Manifest(BaseModel):
    """What the weights were trained for. A model that played no part is None."""

    format: Literal[1] = 1
    id: str
    """A digest of the weights."""
    trains: Literal["fusion", "lora", "full"]
    profile: str
    descriptor: str
    descriptor_model: str | None
    model: str | None


@dataclass(frozen=True)
class Trained:
    folder: Path
    manifest: Manifest

    @property
    def changes_vlm(self) -> bool:
        return self.manifest.trains != "fusion"

    def check(self, settings: Settings) -> None:
        chosen = vars(settings) | {"descriptor": profile_for(settings).descriptor}
        for name in ("profile", "descriptor", "descriptor_model", "model"):
            needed, given = getattr(self.manifest, name), chosen[name]
            if needed and given and needed != given:
                raise InputError(
                    f"{self.folder} was trained for the {name} {needed}, not {given}. Set {name}, or unset trained."
                )
        if self.changes_vlm and settings.api_url:
            raise InputError(f"{self.folder} changes the model that answers, so it cannot be used with api_url.")
        for name in (FUSION_WEIGHTS, VLM_WEIGHTS) if self.changes_vlm else (FUSION_WEIGHTS,):
            with self._reading(name) as path, safe_open(path, "pt"):
                pass  # Opening compares the header with the file's length.

    def update_fusion(self, fusion: nn.Module) -> None:
        with self._reading(FUSION_WEIGHTS) as path:
            fusion.load_state_dict(load_file(path))

    @torch.no_grad()
    def update_vlm(self, model: nn.Module) -> None:
        """Replace the weights that were trained in full, and merge LoRA's, which then cost nothing to run."""
        with self._reading(VLM_WEIGHTS) as path, safe_open(path, "pt") as file:
            for name in file.keys():  # noqa: SIM118 (it is not a dict)
                layer, is_lora, _ = name.partition(".lora_A")
                if is_lora:
                    weight = model.get_parameter(f"{layer}.weight")
                    up, down = (file.get_tensor(f"{layer}.lora_{half}.weight").to(weight.device) for half in "BA")
                    weight.add_(up @ down)
                elif ".lora_B" not in name:
                    model.get_parameter(name).copy_(file.get_tensor(name))

    @contextmanager
    def _reading(self, name: str) -> Iterator[Path]:
        try:
            yield self.folder / name
        except (OSError, SafetensorError):
            raise ModelError(f"{self.folder / name} is missing or damaged. Copy the whole folder again.") from None
        except (AttributeError, RuntimeError):
            raise ModelError(f"{self.folder / name} does not fit the model, which has other layers.") from None


def load_trained(settings: Settings) -> Trained | None:
    """The result that the settings name, if any, once it is known to suit them. No weights are read yet."""
    if (folder := settings.trained) is None:
        return None
    try:
        manifest = Manifest.model_validate_json((folder / MANIFEST).read_bytes())
    except OSError as error:
        raise InputError(f"{folder} is not the result/ folder of wat train: {MANIFEST}: {error.strerror}.") from None
    except ValidationError:
        raise InputError(f"{folder / MANIFEST} is damaged, or was written by a newer WAT.") from None
    trained = Trained(folder, manifest)
    trained.check(settings)
    return trained
