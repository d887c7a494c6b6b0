"""Puts a keeper's parts together, and keeps them running. It knows nothing of Ray."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import grpc
import structlog
import torch

from wat_pipeline.errors import StorageError, WatError
from wat_pipeline.settings import Settings
from wat_pipeline.storage.store import OvertakenError, Store
from wat_pipeline.thinking.finder import Finder
from wat_pipeline.watching.describers import Describer
from wat_pipeline.watching.keeper import Keeper
from wat_pipeline.watching.retention import hold_quota
from wat_services.broker.connection import kafka_errors
from wat_services.broker.sender import Sender
from wat_services.fleet.directory import Directory
from wat_services.fleet.keeping.applier import Applier
from wat_services.fleet.keeping.holdings import Holdings
from wat_services.fleet.keeping.membership import Membership
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.post import Post
from wat_services.fleet.keeping.router import Router
from wat_services.fleet.keeping.service import KeeperService
from wat_services.fleet.keeping.steward import Steward

_CALLS = 64
_REST_S = 1.0
_SERVER_OPTIONS = [("grpc.max_receive_message_length", -1), ("grpc.http2.min_ping_interval_without_data_ms", 1000)]

_log = structlog.get_logger()


class KeeperNode:
    def __init__(self, settings: Settings, describer: Describer, device: torch.device, host: str) -> None:
        self._settings, self._describer, self._device = settings, describer, device
        self._directory = directory = Directory(settings)
        self._sender = Sender(settings)
        self.holdings = Holdings(directory)
        self._steward = Steward(settings, directory, self.holdings, self._sender)
        self._steward.adopt_copied_streams()

        finder = Finder(settings, describer.embed, device)
        service = KeeperService(directory, self.holdings, self._steward, finder, describer.tag, device)
        self._server = grpc.server(ThreadPoolExecutor(_CALLS, "call"), [service.handlers()], options=_SERVER_OPTIONS)
        host = f"[{host}]" if ":" in host else host
        self._address = f"{host}:{self._server.add_secure_port(f'{host}:0', directory.identity.server_credentials())}"
        self._server.start()

        self._stopping = threading.Event()
        self._threads = [
            threading.Thread(target=self._repeat, args=[job], name=job.__name__, daemon=True)
            for job in (self._steward.tend, self._take_part)
        ]
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Checkpoint and hand over. Calls under way finish."""
        self._stopping.set()
        for thread in self._threads:
            thread.join()
        self._steward.close()
        self._server.stop(grace=5).wait()
        self._sender.close()

    def _repeat(self, job: Callable[[], object]) -> None:
        last_problem = ""
        while not self._stopping.is_set():
            try:
                job()
                last_problem = ""
            except Exception as error:
                if isinstance(error, StorageError) and not isinstance(error, OvertakenError):
                    self.holdings.checkpoints_failing = True
                if str(error) != last_problem:
                    is_expected = isinstance(error, WatError)
                    _log.error("keeper interrupted", problem=str(error), exc_info=not is_expected)
                last_problem = str(error)
            self._stopping.wait(_REST_S)

    def _take_part(self) -> None:
        settings, directory = self._settings, self._directory
        post = Post(settings, self._sender, directory.identity)
        router = Router(directory, post, settings.max_streams)
        applier = Applier(directory.reopen_topics().id, self._describer, post, self._leave_catalog)
        with (
            kafka_errors(settings),
            closing(Membership(settings, self.holdings, self._claim, router, applier)) as member,
        ):
            while not self._stopping.is_set():
                member.step()
            member.checkpoint(list(self.holdings.partitions.values()))

    def _claim(self, number: int, unread: range) -> Partition:
        claim = self._directory.claim(number, self._address)
        return Partition(number, claim, unread, self._directory, self._open_keeper)

    def _open_keeper(self, stream: str, store: Store) -> Keeper:
        keeper = Keeper(stream, store, self._settings, self._describer, self._device)
        keeper.state.holds.quota_bytes = hold_quota(self._settings, keeper)
        return keeper

    def _leave_catalog(self, stream: str) -> None:
        """Before the next record, so that no frame of its camera can bring it back."""
        self._directory.catalog.change(lambda catalog: catalog.remove(stream))
