"""The records of the frames topic. docs/fleet.md specifies them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from decimal import Decimal

from wat_pipeline.errors import InputError

CAPTURED_AT = "captured_at_ms"
CHANGED = "wat_changed"
REPEATS = "wat_repeats_ms"
SEAL = "wat_seal"
TRACE = "traceparent"
HEADERS = (CAPTURED_AT, CHANGED, REPEATS, SEAL, TRACE)

MAX_PICTURE_BYTES = 4 * 2**20
MAX_HEADER_BYTES = 4096
MAX_RECORD_BYTES = MAX_PICTURE_BYTES + 2**16

_MILLISECONDS = re.compile(rb"\s*-?\d{1,20}(\.\d{1,30})?([eE][+-]?\d{1,2})?\s*")


@dataclass(frozen=True)
class Record:
    key: bytes
    value: bytes = field(default=b"", repr=False)
    headers: Mapping[str, bytes] = field(default_factory=dict)
    partition: int | None = None
    """By default, the one that Java's producer would choose."""

    @property
    def size(self) -> int:
        return len(self.value) + 200


def write_time(seconds: float) -> bytes:
    """Decimal milliseconds, which read back as exactly this float."""
    return f"{Decimal(repr(seconds)).scaleb(3):f}".encode()


def read_time(headers: Mapping[str, bytes], name: str) -> float | None:
    if (text := headers.get(name)) is None:
        return None
    if not _MILLISECONDS.fullmatch(text):
        raise InputError(f"The header {name} must be milliseconds written as text, but is {text[:40]!r}.")
    return float(Decimal(text.decode().strip()).scaleb(-3))
