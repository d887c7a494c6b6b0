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

    descriptor: Literal["siglip", "vlm"] | None = None
    descriptor_model: str = "google/siglip2-base-patch16-224"
    model: str | None = None
    trained: UserPath | None = None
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

    kafka: str | None = None
    kafka_topic: str = Field("wat.frames", pattern=r"^[A-Za-z0-9._-]{1,200}$")
    kafka_tls: bool | None = None
    kafka_ca: UserPath | None = None
    kafka_cert: UserPath | None = None
    kafka_key: UserPath | None = None
    kafka_sasl: Literal["PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"] = "SCRAM-SHA-512"
    kafka_username: str | None = None
    kafka_password: SecretStr | None = Field(None, repr=False)
    kafka_partitions: int = Field(12, ge=1, le=10_000)
    kafka_retention: Duration = Field("24h", validate_default=True)
    kafka_partition_bytes: ByteSize = Field(ByteSize(5_000_000_000), ge=10_000_000)
    publish_buffer: ByteSize = Field(ByteSize(100_000_000), ge=1_000_000)
    camera_username: str = Field("", repr=False)
    camera_password: SecretStr = Field(SecretStr(""), repr=False)

    s3_url: HttpUrl | None = Field(None, repr=False)
    s3_region: str = "us-east-1"
    s3_access_key: SecretStr | None = Field(None, repr=False)
    s3_secret_key: SecretStr | None = Field(None, repr=False)
    s3_ca: UserPath | None = None

    ray_address: str | None = None
    keepers: int = Field(1, ge=1)
    encoders: int = Field(1, ge=1)
    retrievers: int = Field(1, ge=1)
    reasoners: int = Field(1, ge=1)
    max_encoders: int | None = Field(None, ge=1)
    max_reasoners: int | None = Field(None, ge=1)
    model_cpus: int = Field(0, ge=0)
    keeper_gpus: float = Field(0, ge=0, le=1)
    encoder_gpus: float | None = Field(None, ge=0, le=1)
    retriever_gpus: float = Field(0, ge=0, le=1)
    reasoner_gpus: float | None = Field(None, ge=0, le=1)
    encoder_batch: int | None = Field(None, ge=1, le=1024)
    admin_token: SecretStr | None = Field(None, repr=False, min_length=32)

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
