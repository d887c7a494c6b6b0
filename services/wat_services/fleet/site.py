"""Puts the gateway and the fleet's engine together."""

import asyncio
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from opentelemetry.metrics import Observation

from wat_pipeline.errors import StorageError
from wat_pipeline.settings import Settings
from wat_protos.v1 import wat_pb2 as pb
from wat_services.fleet.directory import Directory, Followed
from wat_services.fleet.engine import FleetEngine
from wat_services.fleet.handles import Handles
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grants, Tokens
from wat_services.metrics import observe
from wat_services.telemetry import meter

Result = TypeVar("Result")


async def fleet_site(settings: Settings, directory: Directory, handles: Handles) -> Site:
    engine, loop = FleetEngine(settings, directory, handles), asyncio.get_running_loop()
    await engine.start()

    def collect(work: Coroutine[Any, Any, Result]) -> Result:
        return asyncio.run_coroutine_threadsafe(work, loop).result(timeout=20)

    def statuses() -> dict[str, pb.Status]:
        with suppress(StorageError):
            names = list(directory.catalog.get().streams)
            return dict(zip(names, collect(engine.statuses(names)), strict=True))
        return {}

    observe(statuses, lambda: collect(engine.feature_lookups()))
    meter.create_observable_gauge(
        "wat.checkpoints.failing",
        [lambda _: [Observation(collect(engine.partitions_failing()))]],
        description="Partitions whose keeper cannot store them, or does not answer",
    )
    return Site(settings, directory.catalog, Tokens(Followed(directory.documents / "tokens", Grants)), engine)
