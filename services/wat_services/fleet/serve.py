"""`wat serve --fleet`: the services on Ray, and the gateway in this process."""

import asyncio
import logging
import socket
from collections.abc import Mapping
from contextlib import ExitStack

import structlog

from wat_pipeline.errors import WatError
from wat_pipeline.settings import Settings
from wat_services import telemetry
from wat_services.fleet.application import deploy, remove
from wat_services.fleet.cluster import ray_cluster
from wat_services.fleet.directory import Directory
from wat_services.fleet.handles import Handles
from wat_services.fleet.site import fleet_site
from wat_services.foreground import OWNER, serve_site
from wat_services.gateway.catalog import Catalog


def serve(settings: Settings, sources: Mapping[str, str]) -> None:
    directory = Directory(settings)  # Kafka and S3 are tried first, since they fail fastest.
    logging.getLogger("ray.serve").disabled = True
    with telemetry.exporting(settings), ray_cluster(settings), ExitStack() as stack:
        stack.callback(remove, settings)
        structlog.get_logger().info("starting the services")
        try:
            handles = deploy(settings)
        except RuntimeError as error:  # It holds a replica's traceback.
            raise WatError(f"The fleet did not start: {str(error).strip().splitlines()[-1]}") from None
        asyncio.run(_serve(settings, directory, handles, sources))


async def _serve(settings: Settings, directory: Directory, handles: Handles, sources: Mapping[str, str]) -> None:
    def enter_streams(catalog: Catalog) -> None:
        for name, source in sources.items():
            catalog.connect(name, source, settings.max_streams)

    site = await fleet_site(settings, directory, handles)
    is_first = OWNER not in (grant.name for grant in site.tokens.grants())  # Another gateway's token must stay.
    await serve_site(site, enter_streams, OWNER if is_first else f"{OWNER}@{socket.gethostname()}")
