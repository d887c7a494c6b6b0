"""Small shared records, such as tokens, as a series of create-only versions."""

import re
import time
from collections.abc import Callable
from contextlib import suppress
from typing import Generic

from wat_pipeline.storage.folder import Folder, MissingObjectError
from wat_pipeline.storage.format import Content, decode_document, encode_document

_VERSION = re.compile(r"\d{12}\.json")
_FRESH_S = 2.0


class Document(Generic[Content]):
    """Its own changes show at once, and another process's within two seconds."""

    def __init__(self, folder: Folder, kind: type[Content]) -> None:
        self._folder = folder
        self._kind = kind
        self._latest: tuple[str | None, Content] = None, kind()
        self._refresh()

    def get(self) -> Content:
        """Treat the result as read-only."""
        if time.monotonic() - self._checked_at > _FRESH_S:
            self._refresh()
        return self._latest[1]

    def change(self, edit: Callable[[Content], object]) -> Content:
        """Store a copy as `edit` leaves it. If that raises, nothing changes."""
        with self._folder.locked():
            self._refresh()
            version, content = self._latest[0], self._latest[1].model_copy(deep=True)
            edit(content)
            if content != self._latest[1]:
                version = f"{int(version.removesuffix('.json')) + 1 if version else 1:012}.json"
                self._folder.create(version, encode_document(content))
                self._latest = version, content
                for name in set(self._folder.names()) - {version}:  # Old versions hold old secrets.
                    self._folder.delete(name)
            return content

    def _refresh(self) -> None:
        while (version := self._folder.latest(_VERSION)) and version > (self._latest[0] or ""):
            with suppress(MissingObjectError):  # A writer has just replaced it.
                self._latest = (
                    version,
                    decode_document(self._folder.read(version), self._kind, self._folder.path / version),
                )
        self._checked_at = time.monotonic()
