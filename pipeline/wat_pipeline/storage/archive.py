"""One stream in a store: immutable segments of entries, and a numbered checkpoint that names them."""

import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import compress

import numpy as np
import torch
from torch import Tensor

from wat_pipeline.memory.entries import Entries, Rows
from wat_pipeline.storage.compaction import Budget, Usage, choose_rewrites
from wat_pipeline.storage.format import (
    Arrays,
    Checkpoint,
    Segment,
    StreamState,
    decode_checkpoint,
    decode_index,
    encode_checkpoint,
    encode_index,
)
from wat_pipeline.storage.store import DRAFT, MissingObjectError, OvertakenError, Store

_CHECKPOINT, _SEGMENT = ".checkpoint", ".segment"
_DIGITS = 12
_CHECKPOINT_NAME = re.compile(r"\d{12}\.checkpoint")
# Where each stored JPEG is, dropped entries included, and the span that its segment records.
_PLACE = np.dtype(
    [("id", "<i8"), ("segment", "<i4"), ("offset", "<i8"), ("size", "<i4"), ("time", "<f8"), ("until", "<f8")]
)


def latest_checkpoint(store: Store) -> str | None:
    return store.latest(_CHECKPOINT_NAME)


def stored_state(store: Store) -> StreamState | None:
    """The stream's state, without its entries."""
    while name := latest_checkpoint(store):
        with suppress(MissingObjectError):  # A writer has just replaced it.
            return _read_checkpoint(store, name)[0].state
    return None


def erase(store: Store, empty: StreamState) -> None:
    """Leave only a checkpoint with no entries. Its number tells other readers that what they hold is gone."""
    _publish(store, _next_number(latest_checkpoint(store)), Checkpoint(state=empty), {})


def _read_checkpoint(store: Store, name: str) -> tuple[Checkpoint, Arrays]:
    return decode_checkpoint(store.read(name), store / name)


def _next_number(checkpoint: str | None) -> str:
    return f"{int(checkpoint.removesuffix(_CHECKPOINT)) + 1 if checkpoint else 1:0{_DIGITS}}"


def _publish(store: Store, number: str, checkpoint: Checkpoint, gate: Arrays) -> str:
    """Write a checkpoint, and only then delete all that the newest does not name, other writers' leavings too."""
    published, is_new = number + _CHECKPOINT, False
    with suppress(OvertakenError):
        store.create(published, encode_checkpoint(checkpoint, gate))
        is_new = True
    names = store.names()
    # Compaction frees numbers, so a writer that has fallen behind may well get its own. It is never the highest.
    newest = max(filter(_CHECKPOINT_NAME.fullmatch, names))
    is_newest = is_new and newest == published
    segments = (checkpoint if is_newest else _read_checkpoint(store, newest)[0]).segments
    for name in set(names) - {newest, *(segment.name for segment in segments)}:
        # A segment with a higher number is on its way into the next checkpoint.
        if name.endswith(DRAFT) or (name.endswith((_CHECKPOINT, _SEGMENT)) and name[:_DIGITS] <= newest[:_DIGITS]):
            store.delete(name)
    if not is_newest:
        raise OvertakenError(f"Another process has written to {store}.")
    return published


class Archive:
    """A view of the store as of one checkpoint. After any error, make a new one."""

    def __init__(self, store: Store, descriptor: str) -> None:
        self._store = store
        self._descriptor = descriptor
        self._checkpoint: str | None = None
        self._segments: list[Segment] = []
        self._places = np.empty(0, _PLACE)
        self._purging: set[str] = set()
        self._unsaved: dict[int, bytes] = {}
        self.unsaved_bytes = 0

    @property
    def is_current(self) -> bool:
        """False once another writer has moved on."""
        return latest_checkpoint(self._store) == self._checkpoint

    @property
    def is_outdated(self) -> bool:
        return any(segment.descriptor != self._descriptor for segment in self._segments)

    def load(self, redescribe: Callable[[Rows], Tensor]) -> tuple[StreamState, Arrays, Rows, Tensor] | None:
        """Read all but the JPEGs. Entries that another model described go through `redescribe`."""
        self._checkpoint = latest_checkpoint(self._store)
        if self._checkpoint is None:
            return None
        checkpoint, gate = _read_checkpoint(self._store, self._checkpoint)
        parts = []
        for segment in checkpoint.segments:
            index = self._store.read(segment.name, 0, segment.index_size)
            rows, vectors = decode_index(index, self._store / segment.name)
            self._add_segment(segment, rows)
            live = ~np.isin(rows["id"], checkpoint.dropped)
            current = segment.descriptor == self._descriptor
            parts.append((rows[live], torch.from_numpy(vectors[live]) if current else redescribe(rows[live])))
        if not parts:
            return checkpoint.state, gate, *Entries.nothing()
        rows = np.concatenate([rows for rows, _ in parts])
        rows["long_term"] = ~np.isin(rows["id"], checkpoint.short_term_only)
        for entry_id, until in checkpoint.extended.items():
            rows["until"][rows["id"] == entry_id] = until
        order = np.lexsort((rows["id"], rows["time"]))
        descriptors = torch.cat([vectors.to("cpu", torch.half) for _, vectors in parts])
        return checkpoint.state, gate, rows[order], descriptors[order]

    def add(self, entry_id: int, jpeg: bytes) -> None:
        """Hold a JPEG in RAM until the next save."""
        self._unsaved[entry_id] = jpeg
        self.unsaved_bytes += len(jpeg)

    def jpegs(self, ids: Sequence[int]) -> list[bytes]:
        places = {int(place["id"]): place for place in self._places[np.isin(self._places["id"], ids)]}
        return [self._unsaved.get(entry_id) or self._read(places[entry_id]) for entry_id in ids]

    def purge(self, entries: Entries, since: float, until: float) -> bool:
        """Have the next save leave no trace of the dropped pictures taken in this window. True if there are any."""
        places = self._places[~np.isin(self._places["id"], entries.rows["id"])]
        owners = places["segment"][(places["time"] >= since) & (places["time"] <= until)]
        self._purging |= {self._segments[owner].name for owner in np.unique(owners)}
        return bool(len(owners))

    def save(self, entries: Entries, state: StreamState, gate: Arrays, budget: Budget) -> None:
        """Make this memory the stored one, then compact, a segment at a time to stay within the budget."""
        self._commit(entries, state, gate, rewrites=[])
        while rewrites := choose_rewrites(self._usage(entries), budget.segment_bytes):
            self._commit(entries, state, gate, rewrites)
        self._purging.clear()

    def _commit(self, entries: Entries, state: StreamState, gate: Arrays, rewrites: list[int]) -> None:
        """Write the unsaved and the rewritten entries as one segment, then publish it."""
        number = _next_number(self._checkpoint)
        moving = self._places["id"][np.isin(self._places["segment"], rewrites)]
        written = entries.select(np.isin(entries.rows["id"], [*moving, *self._unsaved]))
        if written:
            index = encode_index(written.rows, written.descriptors.cpu().numpy())
            name = f"{number}-{secrets.token_hex(4)}{_SEGMENT}"
            self._store.create(name, b"".join([index, *self.jpegs(written.rows["id"].tolist())]))
            self._add_segment(Segment(name=name, index_size=len(index), descriptor=self._descriptor), written.rows)
        self._unsaved.clear()
        self.unsaved_bytes = 0
        self._retire_segments(entries, rewrites)
        self._checkpoint = _publish(self._store, number, self._describe(entries.rows, state), gate)

    def _describe(self, rows: Rows, state: StreamState) -> Checkpoint:
        _, live, stored = np.intersect1d(rows["id"], self._places["id"], assume_unique=True, return_indices=True)
        extended = rows[live[rows["until"][live] != self._places["until"][stored]]]
        return Checkpoint(
            state=state,
            segments=self._segments,
            dropped=np.delete(self._places["id"], stored).tolist(),
            short_term_only=rows["id"][~rows["long_term"]].tolist(),
            extended=dict(zip(extended["id"].tolist(), extended["until"].tolist(), strict=True)),
        )

    def _add_segment(self, segment: Segment, rows: Rows) -> None:
        places = np.empty(len(rows), _PLACE)
        for column in ("id", "size", "time", "until"):
            places[column] = rows[column]
        places["segment"] = len(self._segments)
        places["offset"] = segment.index_size + np.cumsum(rows["size"]) - rows["size"]
        self._segments.append(segment)
        self._places = np.concatenate([self._places, places])

    def _retire_segments(self, entries: Entries, rewritten: list[int]) -> None:
        """Let go of the segments that were rewritten or hold nothing live."""
        staying = np.array([usage.live > 0 for usage in self._usage(entries)], np.bool_)
        staying[rewritten] = False
        self._segments = list(compress(self._segments, staying))
        self._places = self._places[staying[self._places["segment"]]]
        self._places["segment"] = (np.cumsum(staying) - 1)[self._places["segment"]]

    def _usage(self, entries: Entries) -> list[Usage]:
        owner, count = self._places["segment"], len(self._segments)
        index_share = np.array([s.index_size for s in self._segments]) / np.bincount(owner, minlength=count)
        sizes = self._places["size"] + index_share[owner]
        is_live = np.isin(self._places["id"], entries.rows["id"])
        live, wasted = (np.bincount(owner, sizes * part, count) for part in (is_live, ~is_live))
        return [
            Usage(
                int(live[at]), int(wasted[at]), segment.descriptor != self._descriptor or segment.name in self._purging
            )
            for at, segment in enumerate(self._segments)
        ]

    def _read(self, place: np.void) -> bytes:
        return self._store.read(self._segments[place["segment"]].name, int(place["offset"]), int(place["size"]))
