"""Decides where each record goes: into a stream that lives here, on to its home, or to the dead letters."""

from collections.abc import Iterable, Mapping
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from wat_pipeline.errors import InputError, LimitError
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.fleet.directory import Directory
from wat_services.fleet.keeping.arrivals import Arrival, origin_of, read_arrival
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.post import Post
from wat_services.fleet.keeping.resident import Resident
from wat_services.gateway.catalog import Catalog


@dataclass(frozen=True)
class Router:
    directory: Directory
    post: Post
    max_streams: int

    def route(self, messages: Mapping[Partition, Iterable[Any]]) -> dict[Resident, Partition]:
        """The streams that now have records waiting."""
        arrivals = [(arrival, partition) for partition, some in messages.items() for arrival in self._read(some)]
        homes = self._settle({arrival.stream: partition.number for arrival, partition in reversed(arrivals)})
        cameras = {arrival.stream for arrival, _ in arrivals if arrival.seal.sender == wire.Seal.SENDER_CAMERA}
        catalog = self.directory.catalog
        known = (catalog.get() if cameras <= catalog.get().streams.keys() else catalog.refresh()).streams
        residents = {}
        for arrival, partition in arrivals:
            if (home := homes.get(arrival.stream)) is None:
                self.post.reject(arrival, f"There is no room for a new stream: max_streams is {self.max_streams}.")
            elif home != partition.number:
                self.post.forward(arrival, home)
            elif arrival.stream in known or arrival.seal.sender != wire.Seal.SENDER_CAMERA:  # Or else it is deleted.
                resident = partition.resident(arrival.stream)
                resident.waiting.append(arrival)
                residents[resident] = partition
        return residents

    def _read(self, messages: Iterable[Any]) -> Iterable[Arrival]:
        for message in messages:
            try:
                yield read_arrival(message, self.directory.identity)
            except InputError as error:
                self.post.bury(message.key or b"", message.value or b"", origin_of(message), str(error))

    def _settle(self, first_seen: Mapping[str, int]) -> Mapping[str, int]:
        """A new key makes a new stream, at home where it was first seen, if there is room."""
        homes = self.directory.homes
        if first_seen.keys() <= homes.get().partitions.keys():
            return homes.get().partitions
        new = sorted(first_seen.keys() - homes.refresh().partitions.keys())

        def enter(catalog: Catalog) -> None:
            for name in new:
                with suppress(LimitError):
                    catalog.enter(name, self.max_streams)

        entered = self.directory.catalog.change(enter).streams
        return self.directory.settle({name: first_seen[name] for name in new if name in entered})
