"""FrameService."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from wat_pipeline.errors import ConflictError, LimitError
from wat_pipeline.times import check_time
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.rpc import Routes, optional, window_of
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grant
from wat_services.statuses import MAX_REQUEST_PICTURES


async def add_frames(site: Site, grant: Grant, request: pb.AddFramesRequest) -> pb.AddFramesResponse:
    name, now = grant.stream(request.stream), time.time()
    if len(request.pictures) > MAX_REQUEST_PICTURES:
        raise LimitError(
            f"The request has {len(request.pictures):,} pictures, but the limit is {MAX_REQUEST_PICTURES:,}."
        )

    await site.settled()
    if name not in site.catalog.get().streams:
        await site.change(lambda catalog: catalog.enter(name, site.settings.max_streams))
    if name in site.catalog.get().paused:
        raise ConflictError(f"The stream {name!r} is paused.")
    pictures = [(picture.data, picture.time if picture.HasField("time") else now) for picture in request.pictures]
    rejected = await site.add_frames(name, pictures)
    return pb.AddFramesResponse(rejections=[pb.Rejection(index=at, reason=why) for at, why in sorted(rejected.items())])


async def get_frame(site: Site, grant: Grant, request: pb.GetFrameRequest) -> pb.GetFrameResponse:
    stream, moment = site.catalog.get().find(grant.stream(request.stream)), optional(request, "time")
    frame = await site.engine.frame(stream.name, None if moment is None else check_time(moment, "time"))
    return pb.GetFrameResponse(frame=site.cite(frame, stream, with_jpeg=True))


async def export_frames(
    site: Site, grant: Grant, request: pb.ExportFramesRequest
) -> AsyncGenerator[pb.ExportFramesResponse]:
    stream = site.catalog.get().find(grant.stream(request.stream))
    async with aclosing(site.engine.export(stream.name, window_of(request))) as parts:
        async for part in parts:
            if isinstance(part, pb.Period):
                yield pb.ExportFramesResponse(period=part)
            else:
                yield pb.ExportFramesResponse(frame=site.cite(part, stream, with_jpeg=True))


ROUTES: Routes = {
    "AddFrames": ("publish", add_frames),
    "GetFrame": ("ask", get_frame),
    "ExportFrames": ("ask", export_frames),
}
