"""Tells each retriever how a partition's entries differ from what it was last told."""

import secrets
import threading
import time
from dataclasses import dataclass, field

import numpy as np
from cachetools import TTLCache
from numpy.typing import NDArray

from wat_pipeline.memory.entries import Entries, Rows
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.resident import Resident

_PAGE_BYTES, _PAGE_S = 8 * 2**20, 1.0


@dataclass
class _Told:
    opened_at: int = 0
    changed_at: int = 0
    ids: NDArray[np.int64] = field(default_factory=lambda: np.empty(0, np.int64))
    untils: NDArray[np.float64] = field(default_factory=lambda: np.empty(0))


class Changes:
    def __init__(self) -> None:
        # A cursor is good for one call, so a response that gets lost leads to a fresh start, and never to a hole.
        self._followers: TTLCache[str, tuple[Partition, dict[str, _Told]]] = TTLCache(100_000, ttl=120)
        self._lock = threading.Lock()

    def since(self, cursor: str, partition: Partition) -> wire.GetChangesResponse:
        with self._lock:
            followed, told = self._followers.pop(cursor, (None, {}))
        response = wire.GetChangesResponse(cursor=secrets.token_hex(8), from_nothing=followed is not partition)
        told = {} if response.from_nothing else told
        room, deadline = _PAGE_BYTES, time.monotonic() + _PAGE_S
        for resident in list(partition.residents.values()):
            if resident.is_open and resident.name in told and told[resident.name].changed_at == resident.changed_at:
                continue
            if room <= 0 or time.monotonic() > deadline:
                response.more = True
                break
            if change := _change(resident, told.setdefault(resident.name, _Told())):
                response.changes.append(change)
                room -= change.ByteSize()
            else:
                response.unreadable_streams.append(resident.name)
        with self._lock:
            self._followers[response.cursor] = partition, told
        return response


def _change(resident: Resident, told: _Told) -> wire.StreamChange | None:
    with resident.despite_damage(), resident.reading() as keeper:
        from_nothing = told.opened_at != resident.opened_at  # After a delete, ids start again.
        before = _Told() if from_nothing else told
        change = _difference(keeper.memory.entries, before)
        change.stream, change.from_nothing = resident.name, from_nothing
        rows = keeper.memory.entries.rows
        told.opened_at, told.changed_at = resident.opened_at, resident.changed_at
        told.ids, told.untils = rows["id"].copy(), rows["until"].copy()
        return change
    return None


def _difference(entries: Entries, told: _Told) -> wire.StreamChange:
    rows = entries.rows
    _, kept, was_at = np.intersect1d(rows["id"], told.ids, assume_unique=True, return_indices=True)
    respanned = rows[kept[rows["until"][kept] != told.untils[was_at]]]
    added = entries.select(~np.isin(rows["id"], told.ids))
    return wire.StreamChange(
        removed_ids=np.delete(told.ids, was_at).tobytes(),
        added_ids=added.rows["id"].tobytes(),
        added_spans=_spans(added.rows),
        added_descriptors=added.descriptors.cpu().numpy().tobytes(),
        respanned_ids=respanned["id"].tobytes(),
        respanned_spans=_spans(respanned),
    )


def _spans(rows: Rows) -> bytes:
    return np.stack([rows["time"], rows["until"]], 1).tobytes()
