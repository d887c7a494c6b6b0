"""The one typed model behind flags, WAT_* variables and the TOML file."""

import os
from pathlib import Path
from typing import Any, Literal
from zoneinfo import ZoneInfo

import platformdirs
from pydantic import ByteSize, Field, HttpUrl, SecretStr
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from wat_pipeline.errors import InputError
from wat_pipeline.validation import (
    Address,
    DiskBudget,
    Duration,
    Rectangle,
    UserPath,
    read_toml,
    refuse_unknown,
    validate,
)


class Settings(BaseSettings):
    """Every setting. docs/settings.md describes each; None means that WAT chooses."""

    model_config = SettingsConfigDict(env_prefix="WAT_", env_ignore_empty=True, extra="forbid", frozen=True)

    data_dir: UserPath = Field(default_factory=lambda: platformdirs.user_data_path("wat", appauthor=False))
    profile: Literal["default", "paper"] = "default"

    disk_budget: DiskBudget = ByteSize(500_000_000)
    capacity: int | None = Field(None, ge=2)
    eviction: str | None = None
    ignore: tuple[Rectangle, ...] = ()
    file_cache: ByteSize = ByteSize(5_000_000_000)

    descriptor_model: str = "google/siglip2-base-patch16-224"
    model: str | None = None
    fusion: UserPath | None = None
    api_url: HttpUrl | None = Field(None, repr=False)
    api_key: SecretStr | None = Field(None, repr=False)
    evidence_frames: int | None = Field(None, ge=1, le=64)
    answer_tokens: int = Field(96, ge=1, le=4096)

    device: str | None = None
    dtype: Literal["float32", "bfloat16", "float16"] | None = None
    fast_kernels: bool = True
    device_cache: ByteSize = ByteSize(1_000_000_000)
    host_cache: ByteSize = ByteSize(2_000_000_000)

    listen: Address = "127.0.0.1:7350"
    tls_cert: UserPath | None = None
    tls_key: UserPath | None = None
    behind_tls_proxy: bool = False
    time_zone: ZoneInfo | None = None
    max_age: Duration | None = None
    hold_quota: ByteSize = ByteSize(100_000_000)
    max_streams: int = Field(1000, ge=1)
    max_questions: int = Field(16, ge=1)
    otlp_url: HttpUrl | None = Field(None, repr=False)
    metrics_listen: Address | None = None

    server: str | None = None
    token: SecretStr | None = Field(None, repr=False)
    tls_ca: UserPath | None = None


def load_settings(config: str | os.PathLike[str] | None = None, **given: Any) -> Settings:
    """Given values win over WAT_* variables, which win over the file. None counts as not given."""
    named = config or os.environ.get("WAT_CONFIG")
    path = Path(named) if named else platformdirs.user_config_path("wat", appauthor=False) / "wat.toml"
    values = read_toml(path.expanduser()) if named or path.exists() else {}
    refuse_unknown(Settings, values, f" in {path}")
    try:
        values |= EnvSettingsSource(Settings)()
    except SettingsError as error:
        raise InputError(f"A WAT_* variable is not valid JSON: {error}.") from None
    return validate(Settings, values | {name: value for name, value in given.items() if value is not None})
