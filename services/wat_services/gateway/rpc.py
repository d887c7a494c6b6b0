"""Binds handlers to the API. No handler can be bound without a role, or run without a token that has it."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable, Mapping
from contextlib import aclosing, asynccontextmanager
from dataclasses import dataclass
from typing import Any

import grpc
import structlog
from google.protobuf.descriptor import MethodDescriptor
from google.protobuf.message import DecodeError, Message
from google.protobuf.message_factory import GetMessageClass
from opentelemetry import propagate
from opentelemetry.trace import SpanKind

from wat_pipeline.errors import InputError, WatError
from wat_pipeline.times import Window, check_window
from wat_pipeline.tracing import tracer
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grant, Role
from wat_services.statuses import AccessError, code_of

Handler = Callable[[Site, Grant, Any], Awaitable[Any] | AsyncGenerator[Any]]
Routes = Mapping[str, tuple[Role, Handler]]
"""By the method's name. An admin may call them all."""

_Context = grpc.aio.ServicerContext[Any, Any]
_log = structlog.get_logger()


class Router(grpc.GenericRpcHandler):
    def __init__(self, site: Site, routes: Routes) -> None:
        methods = [method for service in pb.DESCRIPTOR.services_by_name.values() for method in service.methods]
        self._routes = {
            f"/{method.containing_service.full_name}/{method.name}": _Route(site, method, *routes[method.name])
            for method in methods
        }

    def service(self, handler_call_details: grpc.HandlerCallDetails) -> "grpc.RpcMethodHandler[Any, Any] | None":
        route = self._routes.get(handler_call_details.method)
        return route.handler(dict(handler_call_details.invocation_metadata or ())) if route else None


@dataclass(frozen=True)
class _Route:
    site: Site
    method: MethodDescriptor
    role: Role
    run: Callable[..., Any]

    def handler(self, metadata: Mapping[str, Any]) -> "grpc.RpcMethodHandler[Any, Any]":
        # Each is bound as a stream of requests, so that a stranger is refused before any of theirs is read.
        async def serve(requests: AsyncIterator[Any], context: _Context) -> None:
            async with self._reporting(metadata, context):
                grant = self._authorise(str(metadata.get("authorization", "")))
                request = self._parse(await context.read())
                if self.method.server_streaming:
                    async with aclosing(self.run(self.site, grant, request)) as responses:
                        async for response in responses:
                            await context.write(response)
                else:
                    await context.write(await self.run(self.site, grant, request))

        return grpc.stream_stream_rpc_method_handler(serve, None, lambda response: response.SerializeToString())

    def _parse(self, data: Any) -> Message:
        try:
            return GetMessageClass(self.method.input_type).FromString(data)
        except (DecodeError, TypeError):  # With no request at all, the data is not bytes.
            raise InputError(f"The request is not a {self.method.input_type.full_name}.") from None

    def _authorise(self, header: str) -> Grant:
        scheme, _, secret = header.partition(" ")
        grant = self.site.tokens.identify(secret.strip() if scheme.lower() == "bearer" else "")
        if grant.role not in (self.role, "admin"):
            raise AccessError(f"{self.method.name} needs the {self.role} role, but {grant.name!r} has {grant.role}.")
        if self.role != "ask" and self.method.name != "AddFrames":
            _log.info("admin call", method=self.method.name, token=grant.name)
        return grant

    @asynccontextmanager
    async def _reporting(self, metadata: Mapping[str, Any], context: _Context) -> AsyncIterator[None]:
        try:
            with tracer.start_as_current_span(self.method.name, propagate.extract(metadata), SpanKind.SERVER):
                yield
        except WatError as error:
            await context.abort(code_of(error), str(error)[:1000])
        except grpc.aio.BaseError:
            raise  # The client has gone.
        except Exception:
            _log.exception("call failed", method=self.method.name)
            await context.abort(grpc.StatusCode.INTERNAL, "The server failed. Its log has the cause.")


def optional(request: Any, field: str) -> Any:
    return getattr(request, field) if request.HasField(field) else None


def window_of(request: Any, *, closed: bool = False) -> Window:
    since, until = optional(request, "since"), optional(request, "until")
    if closed and None in (since, until):
        raise InputError("Give both since and until.")
    return check_window(since, until)
