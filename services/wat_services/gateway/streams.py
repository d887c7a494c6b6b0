"""StreamService."""

import secrets
from collections import Counter
from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from wat_pipeline.errors import InputError, LimitError
from wat_pipeline.sources.addresses import check_url, is_url, shown
from wat_pipeline.thinking.question import check_text
from wat_pipeline.validation import refuse_unknown, validate
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.catalog import Catalog
from wat_services.gateway.rpc import Routes, window_of
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grant
from wat_services.statuses import ExistsError
from wat_services.stream_config import StreamConfig, fields_of

_USUAL_PAGE, _LARGEST_PAGE = 100, 500
_MAX_REASON_CHARACTERS = 300


async def add_stream(site: Site, grant: Grant, request: pb.AddStreamRequest) -> pb.AddStreamResponse:
    config = _config(grant.stream(request.settings.name), fields_of(request.settings))

    def add(catalog: Catalog) -> None:
        if config.name in catalog.streams:
            raise ExistsError(f"There is already a stream called {config.name!r}.")
        catalog.put(config, site.settings.max_streams)

    await site.change(add)
    return pb.AddStreamResponse(stream=await _describe(site, config.name))


async def apply_streams(site: Site, grant: Grant, request: pb.ApplyStreamsRequest) -> pb.ApplyStreamsResponse:
    if len(request.streams) > site.settings.max_streams:
        raise LimitError(f"There is no room for {len(request.streams)}: max_streams is {site.settings.max_streams}.")
    configs = [_config(grant.stream(settings.name), fields_of(settings)) for settings in request.streams]
    if twice := [name for name, count in Counter(config.name for config in configs).items() if count > 1]:
        raise InputError(f"The stream {twice[0]!r} is given twice.")
    outcomes: Counter[str] = Counter()

    def apply(catalog: Catalog) -> None:
        outcomes.clear()
        for config in configs:
            before = catalog.streams.get(config.name)
            outcomes["added" if before is None else "unchanged" if before == config else "changed"] += 1
            catalog.put(config, site.settings.max_streams)

    await site.change(apply)
    return pb.ApplyStreamsResponse(**outcomes)


async def update_stream(site: Site, grant: Grant, request: pb.UpdateStreamRequest) -> pb.UpdateStreamResponse:
    name, fields = grant.stream(request.settings.name), set(request.fields)
    if not fields:
        raise InputError("Name the fields to change.")
    refuse_unknown(StreamConfig, dict.fromkeys(fields), " for a stream")
    if "source" in fields:
        fields |= {"username", "password"}  # One camera's password must never go to another host.
    given = _config(name, {field: value for field, value in fields_of(request.settings).items() if field in fields})

    def update(catalog: Catalog) -> None:
        catalog.streams[name] = catalog.find(name).model_copy(update={field: getattr(given, field) for field in fields})

    await site.change(update)
    return pb.UpdateStreamResponse(stream=await _describe(site, name))


async def get_stream(site: Site, grant: Grant, request: pb.GetStreamRequest) -> pb.GetStreamResponse:
    return pb.GetStreamResponse(stream=await _describe(site, grant.stream(request.stream)))


async def list_streams(site: Site, grant: Grant, request: pb.ListStreamsRequest) -> pb.ListStreamsResponse:
    try:
        after = bytes.fromhex(request.page_token).decode()
    except ValueError:
        raise InputError("The page token is not one that this server gave.") from None
    catalog = site.catalog.get()
    matching = [name for name, config in catalog.streams.items() if config.has_labels(request.labels)]
    names = sorted(name for name in matching if grant.covers(name) and name > after)
    page = names[: min(request.page_size or _USUAL_PAGE, _LARGEST_PAGE)]
    return pb.ListStreamsResponse(
        streams=await _describe_all(site, [catalog.streams[name] for name in page]),
        next_page_token=page[-1].encode().hex() if len(page) < len(names) else "",
    )


async def pause_stream(site: Site, grant: Grant, request: pb.PauseStreamRequest) -> pb.PauseStreamResponse:
    name = grant.stream(request.stream)
    await site.change(lambda catalog: catalog.paused.add(catalog.find(name).name))
    return pb.PauseStreamResponse(stream=await _describe(site, name))


async def resume_stream(site: Site, grant: Grant, request: pb.ResumeStreamRequest) -> pb.ResumeStreamResponse:
    name = grant.stream(request.stream)
    await site.change(lambda catalog: catalog.paused.discard(catalog.find(name).name))
    return pb.ResumeStreamResponse(stream=await _describe(site, name))


async def forget(site: Site, grant: Grant, request: pb.ForgetRequest) -> pb.ForgetResponse:
    name = _existing(site, grant, request.stream)
    frames = await site.engine.forget(name, window_of(request, closed=True))
    return pb.ForgetResponse(frames=frames, copies_expire_at=await site.engine.copies_expire_at())


async def delete_stream(site: Site, grant: Grant, request: pb.DeleteStreamRequest) -> pb.DeleteStreamResponse:
    name = _existing(site, grant, request.stream)
    # The pixels go first: after a crash between the two, the call can be made again.
    await site.change(lambda catalog: catalog.remove(name), first=lambda: site.engine.delete(name))
    return pb.DeleteStreamResponse(copies_expire_at=await site.engine.copies_expire_at())


async def add_hold(site: Site, grant: Grant, request: pb.AddHoldRequest) -> pb.AddHoldResponse:
    name = _existing(site, grant, request.stream)
    if request.reason:
        check_text(request.reason, "reason", _MAX_REASON_CHARACTERS)
    since, until = window_of(request, closed=True)
    hold = pb.Hold(id=secrets.token_hex(4), since=since, until=until, reason=request.reason)
    await site.engine.add_hold(name, hold)
    return pb.AddHoldResponse(hold=hold)


async def release_hold(site: Site, grant: Grant, request: pb.ReleaseHoldRequest) -> pb.ReleaseHoldResponse:
    await site.engine.release_hold(_existing(site, grant, request.stream), request.id)
    return pb.ReleaseHoldResponse()


def _existing(site: Site, grant: Grant, name: str) -> str:
    return site.catalog.get().find(grant.stream(name)).name


def _config(name: str, fields: dict[str, Any]) -> StreamConfig:
    config = validate(StreamConfig, fields | {"name": name}, f" of {name!r}")
    if config.source:
        check_url(config.source, name)  # Files and webcams are for whoever starts the server.
    return config


async def _describe(site: Site, name: str) -> pb.Stream:
    return (await _describe_all(site, [site.catalog.get().find(name)]))[0]


async def _describe_all(site: Site, configs: Sequence[StreamConfig]) -> list[pb.Stream]:
    def public(config: StreamConfig) -> pb.StreamSettings:
        source = shown(config.source) if is_url(config.source) else PurePath(config.source).name
        return config.model_copy(update={"source": source, "username": "", "password": ""}).as_message()

    statuses = await site.engine.statuses([config.name for config in configs])
    return [
        pb.Stream(settings=public(config), status=status, time_zone=site.zone(config).key)
        for config, status in zip(configs, statuses, strict=True)
    ]


ROUTES: Routes = {
    "GetStream": ("ask", get_stream),
    "ListStreams": ("ask", list_streams),
    "AddStream": ("admin", add_stream),
    "ApplyStreams": ("admin", apply_streams),
    "UpdateStream": ("admin", update_stream),
    "PauseStream": ("admin", pause_stream),
    "ResumeStream": ("admin", resume_stream),
    "Forget": ("admin", forget),
    "DeleteStream": ("admin", delete_stream),
    "AddHold": ("admin", add_hold),
    "ReleaseHold": ("admin", release_hold),
}
