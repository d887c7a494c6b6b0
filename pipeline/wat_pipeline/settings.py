"""The one typed model behind flags, WAT_* variables and the TOML file."""

import difflib
import json
import os
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal

import platformdirs
from pydantic import AfterValidator, ByteSize, Field, HttpUrl, SecretStr, ValidationError
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from wat_pipeline.errors import InputError

Rectangle = tuple[float, float, float, float]


def _check_rectangle(rectangle: Rectangle) -> Rectangle:
    left, top, right, bottom = rectangle
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("give [left, top, right, bottom] as fractions of the picture, from 0 to 1")
    return rectangle


UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


class Settings(BaseSettings):
    """Every setting. docs/settings.md describes each; None means that WAT chooses."""

    model_config = SettingsConfigDict(env_prefix="WAT_", env_ignore_empty=True, extra="forbid", frozen=True)

    data_dir: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("wat", appauthor=False))
    profile: Literal["default", "paper"] = "default"

    disk_budget: ByteSize = Field(ByteSize(500_000_000), ge=10_000_000)
    capacity: int | None = Field(None, ge=2)
    eviction: str | None = None
    ignore: tuple[Annotated[Rectangle, AfterValidator(_check_rectangle)], ...] = ()
    file_cache: ByteSize = ByteSize(5_000_000_000)

    descriptor_model: str = "google/siglip2-base-patch16-224"
    model: str | None = None
    fusion: UserPath | None = None
    api_url: HttpUrl | None = Field(None, repr=False)
    api_key: SecretStr | None = None
    evidence_frames: int | None = Field(None, ge=1, le=64)
    answer_tokens: int = Field(96, ge=1, le=4096)

    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    fast_kernels: bool = True
    device_cache: ByteSize = ByteSize(1_000_000_000)
    host_cache: ByteSize = ByteSize(2_000_000_000)


def load_settings(config: str | os.PathLike[str] | None = None, **given: Any) -> Settings:
    """Given values win over WAT_* variables, which win over the file. None counts as not given."""
    named = config or os.environ.get("WAT_CONFIG")
    path = Path(named) if named else platformdirs.user_config_path("wat", appauthor=False) / "wat.toml"
    values = _read_file(path.expanduser()) if named or path.exists() else {}
    _refuse_unknown(given, "")
    try:
        values |= EnvSettingsSource(Settings)()
        values |= {name: value for name, value in given.items() if value is not None}
        return Settings(**values)
    except SettingsError as error:
        raise InputError(f"A WAT_* variable is not valid JSON: {error}.") from None
    except ValidationError as error:
        problem = error.errors()[0]
        name = str(problem["loc"][0])
        value = "" if name.startswith("api_") else f" = {problem['input']!r}"  # Those may hold secrets.
        raise InputError(f"The setting {name}{value} is not valid: {problem['msg']}.") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        values = tomllib.loads(path.read_text(json.detect_encoding(path.read_bytes())))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except tomllib.TOMLDecodeError as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
    _refuse_unknown(values, f" in {path}")
    return values


def _refuse_unknown(values: dict[str, Any], where: str) -> None:
    for name in values:
        if name not in Settings.model_fields:
            close = difflib.get_close_matches(name.lower(), Settings.model_fields, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(f"There is no setting called {name!r}{where}.{hint}")
