"""Saved work is named by a digest of all that decided it, so work of other settings is never found."""

import hashlib
import inspect
import os
from functools import cache
from pathlib import Path

import wat_pipeline
from wat_pipeline.memory.eviction import eviction_rule
from wat_pipeline.settings import Settings

# Any other setting counts, so a new one can cost a resumed run its progress but never mix its results.
_NO_BEARING = {"data_dir", "ray_address", "device", "device_cache", "host_cache", "model_cpus"}


def digest(*parts: object) -> str:
    return hashlib.sha256(ascii(parts).encode()).hexdigest()[:32]


def stamp(path: str | Path) -> str:
    """Of a file or a folder, without reading it. It leaves out inodes, which change when a volume is mounted again."""
    files = sorted(Path(path).iterdir()) if os.path.isdir(path) else [Path(path)]  # noqa: PTH112 (never raises)
    return digest([(file.name, file.stat().st_size, file.stat().st_mtime_ns) for file in filter(os.path.isfile, files)])


def settings_digest(settings: Settings) -> str:
    secrets = {name for name, field in Settings.model_fields.items() if not field.repr}
    return digest(settings.model_dump(mode="json", exclude=_NO_BEARING | secrets))


@cache
def code_digest() -> str:
    """Researchers change the code between runs as often as the settings."""
    folders = (Path(wat_pipeline.__file__).parent, Path(__file__).parent)
    return digest([file.read_bytes() for folder in folders for file in sorted(folder.rglob("*.py"))])


def rule_digest(name: str) -> str:
    """Of the module that holds an eviction rule."""
    file = getattr(inspect.getmodule(eviction_rule(name)), "__file__", None)
    return digest(name, file and Path(file).read_bytes())
