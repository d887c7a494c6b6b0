"""A recipe says what to train and how. Three are built in, and a TOML file can start from any of them."""

from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field

from wat_pipeline.errors import InputError
from wat_pipeline.models.hardware import LARGE_VLM
from wat_pipeline.settings import Settings
from wat_pipeline.validation import UserPath, read_toml, validate


class Recipe(BaseModel):
    """docs/training.md describes each field."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    trains: Literal["fusion", "lora", "full"] = "fusion"
    profile: Literal["default", "paper"] | None = None
    model: str | None = None
    dtype: Literal["float32", "bfloat16"] | None = None

    racl: Literal["grounded", "paper", "none"] = "grounded"
    temperature: float = Field(0.07, gt=0)
    negatives: int = Field(64, ge=1)

    epochs: int = Field(1, ge=1)
    batch_size: int = Field(16, ge=1)
    learning_rate: float = Field(1e-4, gt=0)
    fusion_learning_rate: float = Field(1e-4, gt=0)
    lora_rank: int = Field(16, ge=1)
    longest_video_s: float = Field(4000, gt=0)
    seed: int = Field(0, ge=0, lt=2**32)

    workers: int = Field(1, ge=1)
    activation_checkpointing: bool = False
    checkpoint_steps: int = Field(200, ge=1)
    restarts: int = Field(3, ge=0)
    cache: UserPath | None = None

    @property
    def trains_vlm(self) -> bool:
        return self.trains != "fusion"

    @property
    def method(self) -> dict[str, Any]:
        """The fields that decide the result. The others may change when a run is resumed."""
        machinery = {"workers", "activation_checkpointing", "checkpoint_steps", "restarts", "cache"}
        return self.model_dump(exclude=machinery)

    def applied_to(self, settings: Settings) -> Settings:
        """The settings to train under: the recipe's choices win, and training starts from the base models."""
        chosen = self.model_dump(include={"profile", "model", "dtype"}, exclude_none=True)
        if (name := chosen.get("model", settings.model)) and (folder := Path(name).expanduser()).is_dir():
            chosen["model"] = str(folder.absolute())  # Workers start in another directory.
        return settings.model_copy(update={**chosen, "trained": None, "api_url": None})


_BUILT_IN: dict[str, dict[str, Any]] = {
    "paper": {
        "trains": "full",
        "profile": "paper",
        "model": LARGE_VLM,
        "dtype": "bfloat16",
        "racl": "paper",
        "learning_rate": 1e-5,
        "fusion_learning_rate": 1e-5,
        "workers": 8,
        "activation_checkpointing": True,
    },
    "lora": {"trains": "lora", "activation_checkpointing": True},
    "retriever": {"trains": "fusion", "epochs": 30, "negatives": 768},
}


def load_recipe(name_or_path: str | Path, **overrides: Any) -> Recipe:
    """Overrides win over the file, which wins over its `base`. None counts as not given."""
    name, values, where = str(name_or_path), {}, ""
    if name not in _BUILT_IN and (path := Path(name).expanduser()).exists():
        values, where = read_toml(path), f" for {path}"
        name = str(values.pop("base", "retriever"))
    if name not in _BUILT_IN:
        raise InputError(f"There is no recipe called {name[:80]!r}. Name {', '.join(_BUILT_IN)} or a TOML file.")
    given = {field: value for field, value in overrides.items() if value is not None}
    recipe = validate(Recipe, _BUILT_IN[name] | values | given, where)
    if recipe.batch_size % recipe.workers:
        raise InputError(f"The batch_size, {recipe.batch_size}, must be a multiple of workers, {recipe.workers}.")
    return recipe
