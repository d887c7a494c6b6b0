"""Calls whichever keeper holds a partition, and looks again when it has moved."""

import asyncio
from collections.abc import AsyncGenerator, Awaitable, Callable
from typing import Any, TypeVar

import grpc
from google.protobuf.message import Message
from tenacity import AsyncRetrying, retry_if_exception_type, stop_after_delay, wait_exponential

from wat_pipeline.storage.store import OutageError
from wat_protos.keeper.v1.keeper_pb2_grpc import KeeperServiceStub
from wat_services.fleet.directory import Directory
from wat_services.fleet.dispatch import trace_carrier
from wat_services.fleet.identity import NAME
from wat_services.statuses import UnavailableError, error_of

Result = TypeVar("Result")

PATIENCE_S = 10.0
_DEADLINE_S = 60.0
_OPTIONS = [
    ("grpc.ssl_target_name_override", NAME),
    ("grpc.enable_http_proxy", 0),
    ("grpc.max_receive_message_length", -1),
    ("grpc.max_reconnect_backoff_ms", 1000),
    # A frozen keeper refuses nothing, so these find it out.
    ("grpc.min_reconnect_backoff_ms", 5000),
    ("grpc.keepalive_time_ms", 2000),
    ("grpc.keepalive_timeout_ms", 5000),
    ("grpc.http2.ping_timeout_ms", 5000),
    ("grpc.http2.max_pings_without_data", 0),
]


class Keepers:
    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._stubs: dict[int, Any] = {}

    async def call(self, partition: int, request: Message, patience_s: float = PATIENCE_S) -> Any:
        async def attempt(stub: Any) -> Any:
            return await _method(stub, request)(request, metadata=_metadata(), timeout=_DEADLINE_S)

        return await self._persist(partition, attempt, patience_s)

    async def stream(self, partition: int, request: Message) -> AsyncGenerator[Any]:
        """It is tried again only until the first response."""

        async def attempt(stub: Any) -> tuple[Any, Any]:
            call = _method(stub, request)(request, metadata=_metadata())
            return call, await call.read()

        call, response = await self._persist(partition, attempt, PATIENCE_S)
        try:
            while response is not grpc.aio.EOF:
                yield response
                response = await call.read()
        except grpc.RpcError as error:
            raise _explained(error) from None
        finally:
            call.cancel()

    async def _persist(self, partition: int, attempt: Callable[[Any], Awaitable[Result]], patience_s: float) -> Result:
        async def once() -> Result:
            try:
                return await attempt(await self._stub(partition))
            except grpc.RpcError as error:
                if isinstance(explained := _explained(error), UnavailableError):
                    self._stubs.pop(partition, None)
                raise explained from None

        retrying = AsyncRetrying(
            retry=retry_if_exception_type((UnavailableError, OutageError)),
            stop=stop_after_delay(patience_s),
            wait=wait_exponential(0.05, max=0.5),
            reraise=True,
        )
        return await retrying(once)

    async def _stub(self, partition: int) -> Any:
        if found := self._stubs.get(partition):
            return found
        if (address := await asyncio.to_thread(self._directory.holder, partition)) is None:
            raise UnavailableError("No keeper has taken the stream yet.")
        channel = grpc.aio.secure_channel(address, self._directory.identity.client_credentials(), _OPTIONS)
        self._stubs[partition] = KeeperServiceStub(channel)  # type: ignore[no-untyped-call]
        return self._stubs[partition]


def _method(stub: Any, request: Message) -> Any:
    return getattr(stub, request.DESCRIPTOR.name.removesuffix("Request"))


def _metadata() -> list[tuple[str, str]]:
    return list(trace_carrier().items())


def _explained(error: grpc.RpcError) -> Exception:
    code, message = error.code(), error.details() or ""
    is_ours = message.endswith(".")  # gRPC's own messages name addresses, which are not the caller's business.
    if code in (grpc.StatusCode.UNAVAILABLE, grpc.StatusCode.DEADLINE_EXCEEDED, grpc.StatusCode.CANCELLED):
        return UnavailableError(message if is_ours else "The stream's keeper does not answer. Try again soon.")
    return error_of(code, message)
