"""Serves a site from the command line: until a signal, and where this machine's clients will find it."""

import asyncio
import signal
from collections.abc import Callable

import structlog

from wat_pipeline.settings import Settings
from wat_pipeline.validation import host_and_port
from wat_services.gateway.catalog import Catalog
from wat_services.gateway.server import listening
from wat_services.gateway.site import Site
from wat_services.local_server import ADDRESS, TOKEN, recall, server_folder

OWNER = "local"

_log = structlog.get_logger()


async def serve_site(site: Site, enter_streams: Callable[[Catalog], None], owner: str = OWNER) -> None:
    """The caller holds the lock of the server's folder. `owner` names the token that is kept there."""
    settings, stopping = site.settings, asyncio.Event()
    home = server_folder(settings.data_dir)
    home.create(TOKEN, site.tokens.assure(owner, recall(settings.data_dir, TOKEN)).encode())
    async with listening(site, lambda: site.change(enter_streams)) as port:
        for number in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(number, stopping.set)
        home.create(ADDRESS, (address := _own_address(settings, port)).encode())
        _log.info("serving", address=address, streams=len(site.catalog.get().streams))
        print(f"Serving at {address}", flush=True)
        await stopping.wait()
        home.delete(ADDRESS)


def _own_address(settings: Settings, port: int) -> str:
    host = settings.listen.rpartition(":")[0]
    if host_and_port(settings.listen)[0] in ("0.0.0.0", "::"):
        host = "localhost"
    return f"{'https' if settings.tls_cert else 'http'}://{host}:{port}"
