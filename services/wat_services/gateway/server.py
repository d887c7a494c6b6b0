"""Listens for gRPC, with health checks and reflection."""

from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc
from grpc_reflection.v1alpha import reflection

from wat_pipeline.errors import InputError
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway import access, frames, questions, streams
from wat_services.gateway.rpc import Router
from wat_services.gateway.site import Site
from wat_services.gateway.tls import credentials_for
from wat_services.statuses import MAX_REQUEST_BYTES

_OPTIONS = [
    ("grpc.max_receive_message_length", MAX_REQUEST_BYTES),
    ("grpc.so_reuseport", 0),  # Or a second server would quietly take half of the calls.
]


@asynccontextmanager
async def listening(site: Site, prepare: Callable[[], Awaitable[None]], grace_s: float = 5) -> AsyncIterator[int]:
    """Serve the API, and yield its port. `prepare` runs once the port is ours, before any call.

    At the end, calls under way get `grace_s` to finish.
    """
    server = grpc.aio.server(options=_OPTIONS)
    server.add_generic_rpc_handlers(
        [Router(site, {**questions.ROUTES, **frames.ROUTES, **streams.ROUTES, **access.ROUTES})]
    )
    names = [service.full_name for service in pb.DESCRIPTOR.services_by_name.values()]
    checks = health.aio.HealthServicer()
    health_pb2_grpc.add_HealthServicer_to_server(checks, server)
    reflection.enable_server_reflection([*names, health.SERVICE_NAME, reflection.SERVICE_NAME], server)
    for name in names:
        await checks.set(name, health_pb2.HealthCheckResponse.SERVING)

    address, credentials = site.settings.listen, credentials_for(site.settings)
    try:
        port = server.add_secure_port(address, credentials) if credentials else server.add_insecure_port(address)
    except RuntimeError:
        raise InputError(f"{address} is in use, or is not this machine's. Choose another with --listen.") from None
    if secret := site.settings.admin_token:
        site.tokens.install("admin", secret.get_secret_value().strip())
    await prepare()
    await server.start()
    try:
        yield port
    finally:
        await checks.enter_graceful_shutdown()
        await server.stop(grace_s)
