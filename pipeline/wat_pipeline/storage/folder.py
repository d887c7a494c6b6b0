"""A local folder used as an object store: whole objects, created once, read by range."""

import os
import re
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from filelock import FileLock, Timeout

from wat_pipeline.errors import ConflictError, StorageError

_LOCK = ".lock"
DRAFT = ".draft"


class MissingObjectError(StorageError):
    """An object is not there. A writer may have just compacted it away."""


class Folder:
    def __init__(self, path: Path) -> None:
        self.path = path

    def names(self) -> list[str]:
        with self._errors("read"):
            try:
                return sorted(entry.name for entry in os.scandir(self.path) if entry.name != _LOCK)
            except FileNotFoundError:
                return []

    def latest(self, pattern: re.Pattern[str]) -> str | None:
        """The last name of this form."""
        return max(filter(pattern.fullmatch, self.names()), default=None)

    def read(self, name: str, start: int = 0, size: int = -1) -> bytes:
        with self._errors("read"), (self.path / name).open("rb") as file:
            file.seek(start)
            data = file.read(size)
        if len(data) < size:
            raise StorageError(f"{self.path / name} is damaged: it is shorter than its index says.")
        return data

    def create(self, name: str, data: bytes) -> None:
        """Once this returns the object survives a power cut; until then no reader sees any of it."""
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
        lock = FileLock(self.path / _LOCK)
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
