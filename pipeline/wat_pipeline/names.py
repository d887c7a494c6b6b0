"""The names of streams, and of their folders."""

import hashlib
import re
import unicodedata

from wat_pipeline.errors import InputError

MAX_NAME_CHARACTERS = 200
_UNPRINTABLE = re.compile(r"[\x00-\x1f\x7f-\x9f\ud800-\udfff]")


def stream_name(name: str) -> str:
    """The name in its one standard form, however its accents were typed."""
    if "://" in name:  # Names are shown everywhere, and a URL may hold a password.
        raise InputError("A stream's name cannot be a URL. Give the name first, then the URL.")
    if not name.strip() or len(name) > MAX_NAME_CHARACTERS or _UNPRINTABLE.search(name):
        raise InputError(f"A stream's name needs 1 to {MAX_NAME_CHARACTERS} printable characters, not {name[:40]!r}.")
    return unicodedata.normalize("NFC", name)


def folder_name(stream: str) -> str:
    """Any name maps to a safe folder of its own, whatever the file system makes of case or accents."""
    name = stream_name(stream)
    label = re.sub(r"[^a-z0-9]+", "_", name.lower())[:32]
    return f"{label}-{hashlib.sha256(name.encode()).hexdigest()[:32]}"
