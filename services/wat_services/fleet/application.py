"""The fleet as one Ray Serve application. A Serve config names `wat_services.fleet.application:build`."""

import asyncio
from collections.abc import Mapping
from contextlib import AsyncExitStack, suppress
from typing import Any

import ray
from ray import serve
from ray.exceptions import RayError
from ray.serve.exceptions import RayServeException

from wat_pipeline.errors import InputError
from wat_pipeline.settings import Settings, load_settings
from wat_services.fleet.directory import Directory
from wat_services.fleet.handles import Handle, Handles
from wat_services.fleet.replicas import Encoder, Keeper, Reasoner, Replica, Retriever
from wat_services.fleet.site import fleet_site
from wat_services.gateway.server import listening

_ENCODER_SHARE, _REASONER_SHARE = 0.2, 0.8  # So that one GPU can run both.
_LAST_ANSWERS_S, _RETIRING_S = 45, 30
_AFFINITY = "ray.serve.experimental.consistent_hash_router.ConsistentHashRouter"


class Gateway(Replica):
    async def __init__(  # type: ignore[misc]
        self, settings: Settings, keeper: Handle, encoder: Handle, reasoner: Handle, *retrievers: Handle
    ) -> None:
        self._serving = AsyncExitStack()
        super().__init__(settings, metrics_listen=settings.metrics_listen)
        site = await fleet_site(settings, Directory(settings), Handles(encoder, reasoner, retrievers))
        await self._serving.enter_async_context(listening(site, lambda: asyncio.sleep(0), _LAST_ANSWERS_S))

    def __call__(self, request: object) -> str:
        """Serve's HTTP proxy counts as healthy only if it has a route."""
        return "WAT is up."

    async def _finish(self) -> None:
        await self._serving.aclose()
        await super()._finish()


def build(arguments: Mapping[str, Any]) -> Any:
    """With the gateway in the cluster. The arguments are settings; give secrets as WAT_* variables instead."""
    settings = load_settings(**arguments)
    if settings.admin_token is None:
        raise InputError("A gateway in the cluster needs its first token: set WAT_ADMIN_TOKEN.")
    encoder, *others = _services(settings, has_gpus=False)
    gateway = _deployment(Gateway, min(settings.model_cpus, 1), max_replicas_per_node=1)
    return gateway.bind(settings, _keepers(settings).bind(settings, encoder), encoder, *others)


def deploy(settings: Settings) -> Handles:
    """With no gateway, on the cluster that this process has joined. Returns once every service is ready."""
    name = settings.kafka_topic
    encoder, *others = _services(settings, has_gpus="GPU" in ray.cluster_resources())
    serve.start(proxy_location="Disabled", logging_config={"log_level": "WARNING"})
    serve.run(_keepers(settings).bind(settings, encoder, *others), name=name, route_prefix=None)
    retrievers = [serve.get_deployment_handle(f"Retriever{number}", name) for number in range(settings.retrievers)]
    return Handles(
        serve.get_deployment_handle("Encoder", name), serve.get_deployment_handle("Reasoner", name), retrievers
    )


def remove(settings: Settings) -> None:
    """Keepers first, because Serve stops all of an application at once."""
    with suppress(KeyError, RayError, RayServeException, TimeoutError):  # They may never have started.
        keepers = serve.get_deployment_handle("Keeper", settings.kafka_topic)
        keepers.broadcast("retire").results(timeout_s=_RETIRING_S, return_exceptions=True)
    serve.delete(settings.kafka_topic)


def _services(settings: Settings, *, has_gpus: bool) -> list[Any]:
    """The encoder, the reasoner, then each retriever."""

    def gpus(stated: float | None, usual: float) -> float:
        return usual * (has_gpus and settings.device != "cpu") if stated is None else stated

    cpus = settings.model_cpus
    encoder = _deployment(
        Encoder,
        cpus,
        gpus(settings.encoder_gpus, _ENCODER_SHARE),
        max_ongoing_requests=64,
        **_scale(settings.encoders, settings.max_encoders),
    )
    reasoner = _deployment(
        Reasoner,
        cpus,
        gpus(settings.reasoner_gpus, 0 if settings.api_url else _REASONER_SHARE),
        max_ongoing_requests=settings.max_questions if settings.api_url else 4,
        request_router_config={"request_router_class": _AFFINITY},
        **_scale(settings.reasoners, settings.max_reasoners),
    )
    bound = encoder.bind(settings)
    retriever = _deployment(Retriever, min(cpus, 1), settings.retriever_gpus, max_ongoing_requests=64)
    shards = [retriever.options(name=f"Retriever{n}").bind(settings, n, bound) for n in range(settings.retrievers)]
    return [bound, reasoner.bind(settings), *shards]


def _keepers(settings: Settings) -> Any:
    return _deployment(Keeper, min(settings.model_cpus, 1), settings.keeper_gpus, num_replicas=settings.keepers)


def _scale(least: int, most: int | None) -> dict[str, Any]:
    if most is None or most <= least:
        return {"num_replicas": least}
    return {"autoscaling_config": {"min_replicas": least, "max_replicas": most, "target_ongoing_requests": 2}}


def _deployment(kind: type[Replica], cpus: float, gpus: float = 0, **options: Any) -> Any:
    return serve.deployment(
        kind,
        ray_actor_options={"num_cpus": cpus, "num_gpus": gpus},
        health_check_period_s=2,
        health_check_timeout_s=60,
        graceful_shutdown_wait_loop_s=0.5,
        graceful_shutdown_timeout_s=90,
        logging_config={"log_level": "WARNING", "enable_access_log": False},
        **options,
    )
