"""Puts the gateway and the local engine together, and runs them until a signal."""

import asyncio
import signal
from collections.abc import Callable, Mapping
from contextlib import suppress

import structlog

from wat_pipeline.errors import NotFoundError
from wat_pipeline.settings import Settings
from wat_pipeline.storage.documents import Document
from wat_pipeline.storage.folder import Folder
from wat_pipeline.validation import host_and_port
from wat_pipeline.watcher import Watcher
from wat_services import local_server, telemetry
from wat_services.gateway.catalog import Catalog
from wat_services.gateway.server import listening
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grant, Tokens
from wat_services.local.engine import LocalEngine
from wat_services.statuses import AuthenticationError
from wat_services.stream_config import StreamConfig

_OWNER = Grant(name="local", role="admin")

_log = structlog.get_logger()


async def serve(watcher: Watcher, sources: Mapping[str, str], on_ready: Callable[[str], None]) -> None:
    """The caller holds the lock of the server's folder."""
    settings, stopping = watcher.settings, asyncio.Event()
    home, documents = local_server.server_folder(settings.data_dir), settings.data_dir / "documents"
    tokens = Tokens(Folder(documents / "tokens"))
    try:
        tokens.identify(local_server.recall(settings.data_dir, local_server.TOKEN) or "")
    except AuthenticationError:
        with suppress(NotFoundError):
            tokens.revoke(_OWNER.name)
        home.create(local_server.TOKEN, tokens.create(_OWNER).encode())

    def enter_streams(catalog: Catalog) -> None:
        """Those on the command line, and those that the Python API has put in this data folder."""
        for name in set(watcher.streams()) - catalog.streams.keys():
            catalog.streams[name] = StreamConfig(name=name)
        for name, source in sources.items():
            config = catalog.streams.get(name) or StreamConfig(name=name)
            if config.source != source:
                config = config.model_copy(update={"source": source, "username": "", "password": ""})
            catalog.put(config, settings.max_streams)

    with telemetry.exporting(settings):
        engine = LocalEngine(watcher)
        site = Site(settings, Document(Folder(documents / "streams"), Catalog), tokens, engine)
        async with engine.running(), listening(site, lambda: site.change(enter_streams)) as port:
            for number in (signal.SIGINT, signal.SIGTERM):
                asyncio.get_running_loop().add_signal_handler(number, stopping.set)
            home.create(local_server.ADDRESS, (address := _own_address(settings, port)).encode())
            _log.info("serving", address=address, streams=len(site.catalog.get().streams))
            on_ready(address)
            await stopping.wait()
            home.delete(local_server.ADDRESS)
        _log.info("stopped")


def _own_address(settings: Settings, port: int) -> str:
    host = settings.listen.rpartition(":")[0]
    if host_and_port(settings.listen)[0] in ("0.0.0.0", "::"):
        host = "localhost"
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{port}"
