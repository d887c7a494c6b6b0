"""The bytes of segments, checkpoints and documents. docs/storage.md specifies them."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field
from safetensors import SafetensorError

from wat_pipeline.errors import StorageError
from wat_pipeline.memory.entries import ROW, Rows
from wat_pipeline.memory.holds import Holds
from wat_pipeline.memory.stream_memory import Counters
from wat_pipeline.memory.timeline import Interval
from wat_pipeline.watching.lookout import Pace

FORMAT_VERSION = 1

Arrays = dict[str, NDArray[Any]]
Content = TypeVar("Content", bound=BaseModel)
_COLUMNS = ("id", "time", "until", "size", "focus")
_DOCUMENT = "document"


class WatchedFile(BaseModel):
    """What a file or folder has put into a stream."""

    path_digest: str
    fingerprint: str
    """Of the footage and of every setting that shapes memory."""
    start: float
    """The stream's time at the file's second 0."""
    end: float
    """The stream's time up to which it has been watched."""
    finished: bool = False
    first_id: int
    next_id: int
    unreadable: int = 0


class StreamState(BaseModel):
    """All that a stream needs to carry on, beside its entries and its gate."""

    stream: str
    counters: Counters = Field(default_factory=Counters)
    watched: list[Interval] = []
    pace: Pace = Field(default_factory=Pace)
    files: list[WatchedFile] = []
    holds: Holds = Field(default_factory=Holds)
    disk_budget: int | None = None
    """Its own, which every program that opens the stream then obeys."""
    last_set_budget: int | None = None
    """The last that any settings stated, so that a run which states none evicts nothing."""


class Segment(BaseModel):
    name: str
    index_size: int
    descriptor: str
    """The model and method that made its descriptors."""


class Checkpoint(BaseModel):
    """Names the segments, and says how their entries have changed since they were written."""

    format: int = FORMAT_VERSION
    state: StreamState
    segments: list[Segment] = []
    dropped: list[int] = []
    short_term_only: list[int] = []
    extended: dict[int, float] = {}


def encode_index(rows: Rows, descriptors: NDArray[np.float16]) -> bytes:
    """The head of a segment. The entries' JPEGs follow it, in the same order."""
    columns = {name: np.ascontiguousarray(rows[name]) for name in _COLUMNS}
    return safetensors.numpy.save({**columns, "descriptor": np.ascontiguousarray(descriptors)})


def decode_index(data: bytes, where: object) -> tuple[Rows, NDArray[np.float16]]:
    with _parsing(where):
        columns = safetensors.numpy.load(data)
        rows = np.ones(len(columns["id"]), ROW)
        for name in _COLUMNS:
            rows[name] = columns[name]
        return rows, columns["descriptor"]


def encode_checkpoint(checkpoint: Checkpoint, gate: Arrays) -> bytes:
    document = np.frombuffer(checkpoint.model_dump_json().encode(), np.uint8)
    return safetensors.numpy.save({**gate, _DOCUMENT: document})


def decode_checkpoint(data: bytes, where: object) -> tuple[Checkpoint, Arrays]:
    with _parsing(where):
        gate = safetensors.numpy.load(data)
        return Checkpoint.model_validate(_readable(gate.pop(_DOCUMENT).tobytes(), where)), gate


def encode_document(content: BaseModel) -> bytes:
    return json.dumps({"format": FORMAT_VERSION, "content": content.model_dump(mode="json")}).encode()


def decode_document(data: bytes, kind: type[Content], where: object) -> Content:
    with _parsing(where):
        return kind.model_validate(_readable(data, where)["content"])


def _readable(data: bytes, where: object) -> Any:
    document = json.loads(data)
    if document["format"] > FORMAT_VERSION:
        raise StorageError(
            f"{where} has storage format {document['format']}, but this release reads {FORMAT_VERSION}. Upgrade WAT."
        )
    return document


@contextmanager
def _parsing(where: object) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, KeyError, ValueError):
        raise StorageError(f"{where} is damaged. Restore it from a backup, or remove its folder.") from None
