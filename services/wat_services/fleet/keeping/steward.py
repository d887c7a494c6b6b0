"""Brings this keeper's streams into line with the catalog. It changes them only through the log, so replay agrees."""

import sys
import threading
import time
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from weakref import WeakKeyDictionary

from wat_pipeline.names import folder_name
from wat_pipeline.settings import Settings
from wat_pipeline.watching.streams import watched_streams
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.broker.sender import Sender
from wat_services.camera import source_of
from wat_services.expiry import ExpirySchedule
from wat_services.fleet.directory import Directory
from wat_services.fleet.dispatch import order
from wat_services.fleet.keeping.cameras import Cameras
from wat_services.fleet.keeping.holdings import Holdings
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.resident import Resident
from wat_services.gateway.catalog import Catalog

_OPENERS = 8


class Steward:
    def __init__(self, settings: Settings, directory: Directory, holdings: Holdings, sender: Sender) -> None:
        self.cameras = Cameras(settings, directory.identity)
        self._directory, self._holdings, self._sender = directory, holdings, sender
        self._expiry = ExpirySchedule(settings.max_age)
        self._ordered: WeakKeyDictionary[Resident, int] = WeakKeyDictionary()
        self._lock = threading.Lock()

    def adopt_copied_streams(self) -> None:
        """Those that came in a folder from one machine, and that no server there had seen."""
        directory = self._directory
        known = map(folder_name, directory.catalog.refresh().streams.keys() | directory.homes.get().partitions.keys())
        strangers = set(directory.streams.names()).difference(known)
        self._enter(watched_streams(directory.streams / name for name in strangers))

    def tend(self) -> list[tuple[Partition, int]]:
        """Returns the offsets of the new rules that are still to be applied."""
        with self._lock:
            catalog = self._directory.catalog.get()
            homes, held = self._directory.homes_of(catalog.streams), dict(self._holdings.partitions)
            mine = {held[homes[n]].resident(n): held[homes[n]] for n in catalog.streams if homes[n] in held}
            sources = {r.name: source_of(catalog.streams[r.name]) for r in mine if r.name not in catalog.paused}
            self.cameras.follow({name: (source, homes[name]) for name, source in sources.items() if source})
            with ThreadPoolExecutor(_OPENERS, "opener") as openers:
                list(openers.map(_open, [resident for resident in mine if not resident.is_open]))
            self._enter([r.name for r, _ in self._holdings.residents() if r not in mine and _has_frames(r)])
            self._order_rules(catalog, mine)
            self._order_expiry(catalog, mine, homes)
            return [(home, self._ordered[r]) for r, home in mine.items() if self._is_awaiting_rules(r, home)]

    def close(self) -> None:
        with self._lock:
            self.cameras.close()

    def _enter(self, names: list[str]) -> None:
        """Whatever the limit, since frames that the catalog does not show could not be deleted."""

        def enter(catalog: Catalog) -> None:
            for name in names:
                catalog.enter(name, sys.maxsize)

        if names:
            self._directory.catalog.change(enter)

    def _order_rules(self, catalog: Catalog, mine: Mapping[Resident, Partition]) -> None:
        orders = {
            resident: order(self._directory.identity, resident.name, wire.Command(obey=rules), home.number)
            for resident, home in mine.items()
            if not self._is_awaiting_rules(resident, home) and (rules := self._new_rules(resident, catalog))
        }
        if orders:
            self._ordered.update(zip(orders, self._sender.deliver(list(orders.values())), strict=True))

    def _is_awaiting_rules(self, resident: Resident, home: Partition) -> bool:
        return self._ordered.get(resident, -1) >= home.next_offset

    def _new_rules(self, resident: Resident, catalog: Catalog) -> wire.Rules | None:
        with resident.despite_damage(), resident.reading() as keeper:
            budget, paused = catalog.streams[resident.name].disk_budget, resident.name in catalog.paused
            if (budget, paused) != (keeper.state.disk_budget, keeper.state.log.paused):
                return wire.Rules(disk_budget=budget or 0, paused=paused)
        return None

    def _order_expiry(self, catalog: Catalog, mine: Mapping[Resident, Partition], homes: Mapping[str, int]) -> None:
        if due := self._expiry.due((catalog.streams[resident.name] for resident in mine), time.time()):
            identity = self._directory.identity
            self._sender.deliver([order(identity, n, wire.Command(expire_before=due[n]), homes[n]) for n in due])


def _open(resident: Resident) -> None:
    with resident.despite_damage(), resident.reading():
        pass


def _has_frames(resident: Resident) -> bool:
    with resident.despite_damage(), resident.reading() as keeper:
        return bool(keeper.state.watched)
    return False
