"""The two clients. They differ only in how they wait."""

from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, Self

import grpc
from google.protobuf.message import Message
from google.protobuf.message_factory import GetMessageClass

from wat_pipeline.settings import load_settings
from wat_protos.v1 import wat_pb2 as pb
from wat_services.client import calls
from wat_services.client.calls import Call, Result
from wat_services.client.connection import Connection

Arguments = ParamSpec("Arguments")

_METHODS = {
    method.input_type.full_name: method
    for service in pb.DESCRIPTOR.services_by_name.values()
    for method in service.methods
}


class _Base:
    """`server`, `token`, `tls_ca` and `data_dir` are settings. By default they find this machine's server.

    `timeout_s` is each call's deadline.
    """

    _grpc: Any

    def __init__(
        self,
        server: str | None = None,
        token: str | None = None,
        *,
        timeout_s: float | None = 300,
        config: str | Path | None = None,
        **settings: Any,
    ) -> None:
        self.timeout_s = timeout_s
        self._connection = to = Connection.to(load_settings(config, server=server, token=token, **settings))
        if to.credentials:
            self._channel = self._grpc.secure_channel(to.target, to.credentials, to.options)
        else:
            self._channel = self._grpc.insecure_channel(to.target, to.options)

    def _start(self, request: Message) -> Any:
        """On the wire, one response is only a short stream of them."""
        method = _METHODS[request.DESCRIPTOR.full_name]
        path, parse = (
            f"/{method.containing_service.full_name}/{method.name}",
            GetMessageClass(method.output_type).FromString,
        )
        start = self._channel.unary_stream(path, type(request).SerializeToString, parse)
        return start(request, timeout=self.timeout_s, metadata=self._connection.metadata)

    def _responses(self, request: Message, read: Callable[[Any], Result]) -> Generator[Result]:
        call = self._start(request)
        try:
            yield from map(read, call)
        except grpc.RpcError as error:
            raise self._connection.explain(error) from None
        finally:
            call.cancel()

    async def _async_responses(self, request: Message, read: Callable[[Any], Result]) -> AsyncGenerator[Result]:
        call = self._start(request)
        try:
            async for response in call:
                yield read(response)
        except grpc.RpcError as error:
            raise self._connection.explain(error) from None
        finally:
            call.cancel()


def _whole(build: Callable[Arguments, Call[Result]]) -> Callable[Concatenate[_Base, Arguments], Result]:
    def method(self: _Base, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = build(*args, **kwargs)
        return call.read(*self._responses(call.request, lambda response: response))

    method.__doc__ = build.__doc__
    return method


def _streamed(build: Callable[Arguments, Call[Result]]) -> Callable[Concatenate[_Base, Arguments], Generator[Result]]:
    def method(self: _Base, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Generator[Result]:
        call = build(*args, **kwargs)
        return self._responses(call.request, call.read)

    method.__doc__ = build.__doc__
    return method


def _async_whole(
    build: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate[_Base, Arguments], Coroutine[Any, Any, Result]]:
    async def method(self: _Base, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> Result:
        call = build(*args, **kwargs)
        return call.read(*[each async for each in self._async_responses(call.request, lambda response: response)])

    method.__doc__ = build.__doc__
    return method


def _async_streamed(
    build: Callable[Arguments, Call[Result]],
) -> Callable[Concatenate[_Base, Arguments], AsyncGenerator[Result]]:
    def method(self: _Base, /, *args: Arguments.args, **kwargs: Arguments.kwargs) -> AsyncGenerator[Result]:
        call = build(*args, **kwargs)
        return self._async_responses(call.request, call.read)

    method.__doc__ = build.__doc__
    return method


class Client(_Base):
    """Blocks. Threads may share one."""

    _grpc = grpc

    ask_steps = _streamed(calls.ask_steps)
    ask = _whole(calls.ask)
    search = _whole(calls.search)
    add_frames = _whole(calls.add_frames)
    get_frame = _whole(calls.get_frame)
    export = _streamed(calls.export)
    add_stream = _whole(calls.add_stream)
    apply_streams = _whole(calls.apply_streams)
    update_stream = _whole(calls.update_stream)
    get_stream = _whole(calls.get_stream)
    list_streams = _whole(calls.list_streams)
    pause_stream = _whole(calls.pause_stream)
    resume_stream = _whole(calls.resume_stream)
    forget = _whole(calls.forget)
    delete_stream = _whole(calls.delete_stream)
    add_hold = _whole(calls.add_hold)
    release_hold = _whole(calls.release_hold)
    create_token = _whole(calls.create_token)
    list_tokens = _whole(calls.list_tokens)
    revoke_token = _whole(calls.revoke_token)

    def close(self) -> None:
        self._channel.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()


class AsyncClient(_Base):
    """For asyncio. Make it inside the loop that uses it."""

    _grpc = grpc.aio

    ask_steps = _async_streamed(calls.ask_steps)
    ask = _async_whole(calls.ask)
    search = _async_whole(calls.search)
    add_frames = _async_whole(calls.add_frames)
    get_frame = _async_whole(calls.get_frame)
    export = _async_streamed(calls.export)
    add_stream = _async_whole(calls.add_stream)
    apply_streams = _async_whole(calls.apply_streams)
    update_stream = _async_whole(calls.update_stream)
    get_stream = _async_whole(calls.get_stream)
    list_streams = _async_whole(calls.list_streams)
    pause_stream = _async_whole(calls.pause_stream)
    resume_stream = _async_whole(calls.resume_stream)
    forget = _async_whole(calls.forget)
    delete_stream = _async_whole(calls.delete_stream)
    add_hold = _async_whole(calls.add_hold)
    release_hold = _async_whole(calls.release_hold)
    create_token = _async_whole(calls.create_token)
    list_tokens = _async_whole(calls.list_tokens)
    revoke_token = _async_whole(calls.revoke_token)

    async def close(self) -> None:
        await self._channel.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *error: object) -> None:
        await self.close()
