"""Puts the gateway and the local engine together."""

from collections.abc import Mapping

from wat_pipeline.storage.documents import Document
from wat_pipeline.storage.folder import Folder
from wat_pipeline.watcher import Watcher
from wat_services import telemetry
from wat_services.foreground import serve_site
from wat_services.gateway.catalog import Catalog
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grants, Tokens
from wat_services.local.engine import LocalEngine
from wat_services.stream_config import StreamConfig


async def serve(watcher: Watcher, sources: Mapping[str, str]) -> None:
    settings = watcher.settings
    documents = Folder(settings.data_dir / "documents")

    def enter_streams(catalog: Catalog) -> None:
        """Those on the command line, and those that the Python API has put in this data folder."""
        for name in set(watcher.streams()) - catalog.streams.keys():
            catalog.streams[name] = StreamConfig(name=name)
        for name, source in sources.items():
            catalog.connect(name, source, settings.max_streams)

    with telemetry.exporting(settings):
        engine = LocalEngine(watcher)
        tokens = Tokens(Document(documents / "tokens", Grants))
        async with engine.running():
            await serve_site(Site(settings, Document(documents / "streams", Catalog), tokens, engine), enter_streams)
