"""What storage needs of a folder or a bucket: whole objects, created once and read by range."""

import re
from abc import ABC, abstractmethod
from contextlib import AbstractContextManager, nullcontext
from typing import Self

from wat_pipeline.errors import StorageError

LOCK, DRAFT = ".lock", ".draft"


class MissingObjectError(StorageError):
    """An object is not there. A writer may have just compacted it away."""


class OutageError(StorageError):
    """The store cannot be used now, which says nothing about what it holds."""


class OvertakenError(OutageError):
    """Another writer got there first."""


class Store(ABC):
    @abstractmethod
    def __truediv__(self, name: str) -> Self:
        """The part of the store under this name. As text, it says where that is."""

    @abstractmethod
    def names(self) -> list[str]:
        """Of the objects and parts directly in it, sorted."""

    @abstractmethod
    def create(self, name: str, data: bytes) -> None:
        """Once this returns the object survives a power cut; until then no reader sees any of it.

        A store with no lock raises OvertakenError if the name is taken.
        """

    @abstractmethod
    def delete(self, name: str) -> None: ...

    @abstractmethod
    def _read(self, name: str, start: int, size: int) -> bytes: ...

    def read(self, name: str, start: int = 0, size: int = -1) -> bytes:
        if len(data := self._read(name, start, size)) < size:
            raise StorageError(f"{self / name} is damaged: it is shorter than its index says.")
        return data

    def latest(self, pattern: re.Pattern[str]) -> str | None:
        """The last name of this form."""
        return max(filter(pattern.fullmatch, self.names()), default=None)

    def locked(self) -> AbstractContextManager[None]:
        """Be the only writer, if the store can see to that."""
        return nullcontext()
