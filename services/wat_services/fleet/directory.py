"""What all of a fleet's parts share through the bucket: the catalog, the streams' homes, and who holds what."""

import re
import threading
import time
from collections.abc import Callable, Collection, Mapping
from contextlib import suppress
from dataclasses import dataclass
from weakref import WeakMethod

from kafka.partitioner.default import murmur2
from pydantic import BaseModel

from wat_pipeline.errors import StorageError
from wat_pipeline.names import folder_name
from wat_pipeline.settings import Settings
from wat_pipeline.storage.bucket import Bucket
from wat_pipeline.storage.documents import Content, Document
from wat_pipeline.storage.store import MissingObjectError, OutageError, OvertakenError, Store
from wat_services.broker.topics import Topic, open_topics
from wat_services.fleet.identity import Identity
from wat_services.gateway.catalog import Catalog

_EPOCH = re.compile(r"\d{12}")
_STALE_S = 5.0


class Followed(Document[Content]):
    """Kept fresh by a thread of its own, so that `get` never waits for the network."""

    def __init__(self, store: Store, kind: type[Content]) -> None:
        super().__init__(store, kind)
        self._problem = ""
        threading.Thread(
            target=_repeat, args=[WeakMethod(self._check)], name=f"follow {kind.__name__}", daemon=True
        ).start()

    def get(self) -> Content:
        if self._problem and time.monotonic() - self._checked_at > _STALE_S:  # A token may have been revoked since.
            raise OutageError(self._problem)
        return self._latest.content

    def _check(self) -> None:
        try:
            self.refresh()
            self._problem = ""
        except StorageError as error:
            self._problem = str(error)


def _repeat(method: WeakMethod[Callable[[], None]]) -> None:
    """Each second, for as long as anyone else uses its object."""
    while job := method():
        job()
        del job
        time.sleep(1)


class Homes(BaseModel):
    partitions: dict[str, int] = {}
    """By stream. An entry never changes, and outlives its stream, so that a replay finds what is left of it."""


@dataclass(frozen=True)
class Claim:
    """A keeper's hold on a partition, until another takes the next epoch."""

    claims: Store
    epoch: int

    def confirm(self) -> None:
        with suppress(MissingObjectError):
            self.claims.read(f"{self.epoch + 1:012}")
            raise OvertakenError(f"Another keeper has claimed {self.claims}.")


class Directory:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        bucket = Bucket(settings)
        self.documents, self.streams, self._claims = bucket / "documents", bucket / "streams", bucket / "claims"
        self.catalog = Followed(self.documents / "streams", Catalog)
        self.homes = Followed(self.documents / "homes", Homes)
        self.identity = Document(self.documents / "identity", Identity).change(Identity.establish)
        self.reopen_topics()

    def reopen_topics(self) -> Topic:
        self.topic = open_topics(self._settings, max(self.homes.refresh().partitions.values(), default=0) + 1)
        return self.topic

    def living_in(self, partition: int) -> list[str]:
        homes = self.homes_of(streams := self.catalog.get().streams)
        return [name for name in streams if homes[name] == partition]

    def store_of(self, stream: str) -> Store:
        return self.streams / folder_name(stream)

    def settle(self, wishes: Mapping[str, int]) -> Mapping[str, int]:
        """Every stream's home, once those of these that have none have got their wish."""

        def grant(homes: Homes) -> None:
            homes.partitions = {**wishes, **homes.partitions}

        homes = self.homes.get()
        return (homes if wishes.keys() <= homes.partitions.keys() else self.homes.change(grant)).partitions

    def homes_of(self, streams: Collection[str]) -> Mapping[str, int]:
        """As `settle`. A new stream goes where Java's producer would send it, which spares forwarding."""
        known, partitions = self.homes.get().partitions, self.topic.partitions
        return self.settle({s: (murmur2(s.encode()) & 0x7FFFFFFF) % partitions for s in streams if s not in known})

    def claim(self, partition: int, address: str) -> Claim:
        claims = self._claims / str(partition)
        epoch = int(claims.latest(_EPOCH) or 0) + 1
        claims.create(f"{epoch:012}", address.encode())
        return Claim(claims, epoch)

    def holder(self, partition: int) -> str | None:
        """The address of the keeper that claimed the partition last."""
        claims = self._claims / str(partition)
        return claims.read(epoch).decode() if (epoch := claims.latest(_EPOCH)) else None
