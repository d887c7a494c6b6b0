"""`wat serve`."""

import asyncio
import os
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated, Any

import typer

from wat_pipeline.errors import ConflictError
from wat_pipeline.names import stream_name
from wat_services.cli import options as flag
from wat_services.cli.extras import needing

SOURCES = "A camera's rtsp:// or http:// URL, webcam:0, or a file to play in real time."


def serve(
    sources: Annotated[list[str] | None, typer.Argument(metavar="[NAME=SOURCE]...", help=SOURCES)] = None,
    fleet: Annotated[bool, typer.Option("--fleet", help="Run on Kafka, S3 and Ray.")] = False,
    kafka: flag.Kafka = None,
    listen: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Beyond loopback, it needs TLS.")] = None,
    tls_cert: Annotated[Path | None, typer.Option(metavar="FILE", help="A PEM certificate chain.")] = None,
    tls_key: Annotated[Path | None, typer.Option(metavar="FILE", help="Its private key.")] = None,
    disk_budget: flag.DiskBudget = None,
    max_age: flag.MaxAge = None,
    time_zone: flag.TimeZone = None,
    profile: flag.Profile = None,
    capacity: flag.Capacity = None,
    model: flag.Model = None,
    api_url: flag.ApiUrl = None,
    device: flag.Device = None,
    data_dir: flag.DataDir = None,
    config: flag.Config = None,
) -> None:
    """Watch cameras, and answer questions over gRPC. Streams are remembered for the next start."""
    given: dict[str, Any] = {name: value for name, value in locals().items() if name not in ("sources", "fleet")}

    from wat_pipeline.settings import load_settings
    from wat_services.gateway.tls import credentials_for
    from wat_services.local_server import server_folder

    settings = load_settings(**given)
    credentials_for(settings)
    named = named_sources(sources)
    with ExitStack() as stack:
        try:
            stack.enter_context(server_folder(settings.data_dir).locked(wait=False))
        except ConflictError:
            raise ConflictError(f"A server is already running on {settings.data_dir}.") from None

        if fleet:
            with needing("fleet"):
                from wat_services.fleet.serve import serve as run_fleet

            run_fleet(settings, named)
        else:
            from wat_pipeline import Watcher
            from wat_services.local.serve import serve as run

            asyncio.run(run(Watcher(**given), named))
    os._exit(0)  # Everything is stored, and a camera's thread may be deep in a read.


def named_sources(sources: list[str] | None) -> dict[str, str]:
    return {stream_name(name): _check(name, source) for name, source in flag.pairs(sources, "NAME=SOURCE").items()}


def _check(name: str, source: str) -> str:
    from wat_pipeline.sources.addresses import check_url, is_url
    from wat_pipeline.sources.files import open_source
    from wat_pipeline.sources.live import is_file

    if is_url(source):
        check_url(source, name)
    return str(open_source(Path(source).expanduser()).path) if is_file(source) else source
