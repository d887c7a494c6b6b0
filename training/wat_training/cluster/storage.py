"""Where a run keeps its checkpoints, and the guard against resuming another run's."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from pyarrow import fs
from ray.train import CheckpointConfig, RunConfig

from wat_pipeline.errors import ConflictError, InputError, StorageError
from wat_pipeline.settings import Settings

RESULT, STEP = "result", "step-"
_IDENTITY = "run.json"


class RunStorage:
    """The run's own folder or, with `s3_url`, training/NAME in the bucket."""

    def __init__(self, settings: Settings, out: Path) -> None:
        self._out = out
        self._is_remote = settings.s3_url is not None
        if self._is_remote:
            self._files, prefix = bucket(settings)
            self._parent = f"{prefix}/training"
            self._shown = f"s3://{self._parent}/{out.name}"
        else:
            self._files, self._parent, self._shown = fs.LocalFileSystem(), out.parent.as_posix(), str(out)
        self._root = f"{self._parent}/{out.name}"

    @property
    def run_config(self) -> RunConfig:
        return RunConfig(
            name=self._out.name,
            storage_path=self._parent,
            storage_filesystem=self._files,
            checkpoint_config=CheckpointConfig(num_to_keep=1),
        )

    def claim(self, identity: dict[str, Any], *, resume: bool) -> None:
        """Ray resumes whatever it finds under a run's name, so first make sure that it is this run."""
        with self._errors():
            names = self._names()
            if _IDENTITY in names and resume:
                with self._files.open_input_stream(f"{self._root}/{_IDENTITY}") as file:
                    began = json.loads(file.read())
                if changed := [name for name in identity if identity[name] != began.get(name)]:
                    raise ConflictError(f"{self._shown} was begun with another {changed[0]}. Name a new folder.")
            elif _IDENTITY in names:
                raise ConflictError(f"{self._shown} already holds a run. Add --resume, or name a new folder.")
            elif _has_checkpoint(names) or (self._out / RESULT).exists():
                raise ConflictError(f"{self._out} holds what another run left. Name a new folder.")
            else:
                self._files.create_dir(self._root)
                with self._files.open_output_stream(f"{self._root}/{_IDENTITY}") as file:
                    file.write(json.dumps(identity, indent=2).encode())

    def has(self, name: str) -> bool:
        with self._errors():
            return name in self._names()

    def release_if_unused(self) -> None:
        """A run that failed before its first checkpoint leaves its name free."""
        with self._errors():
            if not _has_checkpoint(self._names()):
                self._files.delete_file(f"{self._root}/{_IDENTITY}")

    def download(self, name: str) -> None:
        if self._is_remote:
            with self._errors():
                (self._out / name).mkdir(exist_ok=True)
                fs.copy_files(f"{self._root}/{name}", str(self._out / name), source_filesystem=self._files)

    def upload(self, name: str) -> None:
        if self._is_remote:
            with self._errors():
                fs.copy_files(str(self._out / name), f"{self._root}/{name}", destination_filesystem=self._files)

    def _names(self) -> list[str]:
        return [file.base_name for file in self._files.get_file_info(fs.FileSelector(self._root, allow_not_found=True))]

    @contextmanager
    def _errors(self) -> Iterator[None]:
        try:
            yield
        except (OSError, ValueError) as error:
            raise StorageError(f"{self._shown} cannot be used: {str(error).splitlines()[0].rstrip('.')}.") from None


def _has_checkpoint(names: list[str]) -> bool:
    return any(name.startswith((STEP, RESULT)) for name in names)


def bucket(settings: Settings) -> tuple[fs.FileSystem, str]:
    """A client and the path in `s3_url`. Given no keys or no region, it would ask a cloud's metadata service."""
    url, access_key, secret_key = settings.s3_url, settings.s3_access_key, settings.s3_secret_key
    prefix = unquote(url.path or "").strip("/") if url else ""
    if not (url and prefix and access_key and secret_key):
        raise InputError("Checkpoints in S3 need a bucket in s3_url, and both s3_access_key and s3_secret_key.")
    files = fs.S3FileSystem(
        scheme=url.scheme,
        endpoint_override=f"{url.host}:{url.port}",
        region=settings.s3_region,
        access_key=access_key.get_secret_value(),
        secret_key=secret_key.get_secret_value(),
        tls_ca_file_path=settings.s3_ca and str(settings.s3_ca),
    )
    return files, prefix
