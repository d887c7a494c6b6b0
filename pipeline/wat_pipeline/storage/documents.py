"""Small shared records, such as tokens, as a series of create-only versions."""

import json
import re
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from typing import Generic, TypeVar

from pydantic import BaseModel

from wat_pipeline.storage.store import MissingObjectError, OvertakenError, Store
from wat_pipeline.storage.versions import FORMAT_VERSION, parsing, readable

Content = TypeVar("Content", bound=BaseModel)

_VERSION = re.compile(r"\d{12}\.json")
_FRESH_S = 2.0
_LINEAGE = 100


@dataclass(frozen=True)
class _Version(Generic[Content]):
    name: str
    content: Content
    changes: list[str]
    """Ids of the last changes that led to it."""


class Document(Generic[Content]):
    """Its own changes show at once, and another process's within two seconds."""

    def __init__(self, store: Store, kind: type[Content]) -> None:
        self._store = store
        self._kind = kind
        self._latest = _Version("", kind(), [])
        self._reading = threading.Lock()
        self.refresh()

    def get(self) -> Content:
        """Treat the result as read-only."""
        return self.refresh() if time.monotonic() - self._checked_at > _FRESH_S else self._latest.content

    def refresh(self) -> Content:
        """As `get`, but with every change so far."""
        with self._reading:
            while (name := self._store.latest(_VERSION)) and name > self._latest.name:
                with suppress(MissingObjectError), parsing(where := self._store / name):  # It may just be replaced.
                    stored = readable(self._store.read(name), where)
                    content = self._kind.model_validate(stored["content"])
                    self._latest = _Version(name, content, stored.get("changes", []))
            self._checked_at = time.monotonic()
            return self._latest.content

    def change(self, edit: Callable[[Content], object]) -> Content:
        """Store a copy as `edit` leaves it, or nothing if that raises. It runs again if another writer came first."""
        change = secrets.token_hex(8)
        with self._store.locked():
            self.refresh()
            # Writing a version proves nothing, since a slow writer may get a number that has been used and freed.
            while change not in (before := self._latest).changes:
                edit(content := before.content.model_copy(deep=True))
                if content == before.content:
                    return before.content
                self._write(before, content, change)
                self.refresh()
            for name in self._store.names():
                if name < before.name or not _VERSION.fullmatch(name):  # Old versions hold old secrets.
                    self._store.delete(name)
            return before.content

    def _write(self, before: _Version[Content], content: Content, change: str) -> None:
        stored = {
            "format": FORMAT_VERSION,
            "content": content.model_dump(mode="json"),
            "changes": [*before.changes, change][-_LINEAGE:],
        }
        with suppress(OvertakenError):
            number = int(before.name.removesuffix(".json") or 0) + 1
            self._store.create(f"{number:012}.json", json.dumps(stored).encode())
