"""A local folder used as an object store."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from wat_pipeline.errors import ConflictError, StorageError
from wat_pipeline.storage.store import DRAFT, LOCK, MissingObjectError, Store


class Folder(Store):
    def __init__(self, path: Path) -> None:
        self.path = path

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.path / name)

    def __str__(self) -> str:
        return str(self.path)

    def names(self) -> list[str]:
        with self._errors("read"):
            try:
                return sorted(entry.name for entry in os.scandir(self.path) if entry.name != LOCK)
            except FileNotFoundError:
                return []

    def _read(self, name: str, start: int, size: int) -> bytes:
        with self._errors("read"), (self.path / name).open("rb") as file:
            file.seek(start)
            return file.read(size)

    def create(self, name: str, data: bytes) -> None:
        with self._errors("written"):
            handle, draft = tempfile.mkstemp(dir=self.path, suffix=DRAFT)
            try:
                with os.fdopen(handle, "wb") as file:
                    file.write(data)
                    file.flush()
                    os.fsync(handle)
                Path(draft).replace(self.path / name)
            finally:
                Path(draft).unlink(missing_ok=True)
            if os.name == "posix":  # Elsewhere a folder cannot be opened, and renames are journalled.
                folder = os.open(self.path, os.O_RDONLY)
                try:
                    os.fsync(folder)
                finally:
                    os.close(folder)

    def delete(self, name: str) -> None:
        with self._errors("written"):
            (self.path / name).unlink(missing_ok=True)

    @contextmanager
    def locked(self, *, wait: bool = True) -> Iterator[None]:
        """Be the only writer, in any process."""
        lock = FileLock(self.path / LOCK)
        with self._errors("written"):
            self.path.mkdir(mode=0o700, parents=True, exist_ok=True)  # Footage is private.
            try:
                lock.acquire(blocking=wait)
            except Timeout:
                raise ConflictError(f"Another process is using {self.path}.") from None
        try:
            yield
        finally:
            lock.release()

    @contextmanager
    def _errors(self, verb: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            kind = MissingObjectError if isinstance(error, FileNotFoundError) else StorageError
            raise kind(f"Memory in {self.path} cannot be {verb}: {error.strerror or error}.") from error
