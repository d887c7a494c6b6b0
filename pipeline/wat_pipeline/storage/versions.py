"""The storage format's version, and what is said of bytes that this release cannot read."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from safetensors import SafetensorError

from wat_pipeline.errors import StorageError

FORMAT_VERSION = 1


def readable(data: bytes, where: object) -> Any:
    """Stored JSON, unless it is of a newer format."""
    document = json.loads(data)
    if document["format"] > FORMAT_VERSION:
        raise StorageError(
            f"{where} has storage format {document['format']}, but this release reads {FORMAT_VERSION}. Upgrade WAT."
        )
    return document


@contextmanager
def parsing(where: object) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, ValueError):
        raise StorageError(f"{where} is damaged. Restore it from a backup, or remove its folder.") from None
