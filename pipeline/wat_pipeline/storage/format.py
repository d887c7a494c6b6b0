"""The bytes of segments and checkpoints. docs/storage.md specifies them."""

from typing import Any

import numpy as np
import safetensors.numpy
from numpy.typing import NDArray
from pydantic import BaseModel, Field

from wat_pipeline.memory.entries import ROW, Rows
from wat_pipeline.memory.holds import Holds
from wat_pipeline.memory.stream_memory import Counters
from wat_pipeline.memory.timeline import Interval
from wat_pipeline.storage.versions import FORMAT_VERSION, parsing, readable
from wat_pipeline.watching.lookout import Pace

Arrays = dict[str, NDArray[Any]]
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


class Erasure(BaseModel):
    """A window that was forgotten, and when the log got that order."""

    since: float
    until: float
    ordered_at: float


class LogState(BaseModel):
    """What a stream that is fed from a log needs, so that reading any of the log again changes nothing."""

    positions: dict[str, int] = {}
    """The last offset applied, by TOPIC_ID/PARTITION."""
    erasures: list[Erasure] = []
    paused: bool = False
    pace: Pace = Field(default_factory=Pace)
    """Of the frames that were gated before they were sent."""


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
    log: LogState = Field(default_factory=LogState)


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
    with parsing(where):
        columns = safetensors.numpy.load(data)
        rows = np.ones(len(columns["id"]), ROW)
        for name in _COLUMNS:
            rows[name] = columns[name]
        return rows, columns["descriptor"]


def encode_checkpoint(checkpoint: Checkpoint, gate: Arrays) -> bytes:
    document = np.frombuffer(checkpoint.model_dump_json().encode(), np.uint8)
    return safetensors.numpy.save({**gate, _DOCUMENT: document})


def decode_checkpoint(data: bytes, where: object) -> tuple[Checkpoint, Arrays]:
    with parsing(where):
        gate = safetensors.numpy.load(data)
        return Checkpoint.model_validate(readable(gate.pop(_DOCUMENT).tobytes(), where)), gate
