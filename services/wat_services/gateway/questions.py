"""ReasonerService and RetrieverService."""

import time
from collections.abc import AsyncGenerator
from contextlib import aclosing

from wat_pipeline.errors import InputError
from wat_pipeline.thinking.question import MAX_HITS, Question, check_text
from wat_protos.v1 import wat_pb2 as pb
from wat_services import telemetry
from wat_services.gateway.engine import Cited, Concluded
from wat_services.gateway.rpc import Routes, window_of
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grant

_USUAL_HITS, _MAX_HITS_WITH_JPEGS = 5, 100


async def ask(site: Site, grant: Grant, request: pb.AskRequest) -> AsyncGenerator[pb.AskResponse]:
    arrived, outcome = time.perf_counter(), pb.Outcome()
    stream = site.catalog.get().find(grant.stream(request.stream))
    question = Question(request.question, list(request.options))
    window = window_of(request)
    async with site.question(), aclosing(site.engine.ask(stream.name, question, window, site.zone(stream))) as steps:
        async for step in steps:
            seconds = time.perf_counter() - arrived
            match step:
                case Cited(frames, as_of):
                    outcome.evidence_seconds = seconds
                    cited = [site.cite(frame, stream, with_jpeg=request.with_jpegs) for frame in frames]
                    yield pb.AskResponse(evidence=pb.Evidence(frames=cited, as_of=as_of))
                case str():
                    if not outcome.first_token_seconds:
                        outcome.first_token_seconds = seconds
                        telemetry.first_token_seconds.record(seconds)
                    yield pb.AskResponse(text=step)
                case Concluded(text, choice):
                    outcome.MergeFrom(pb.Outcome(text=text, choice=choice, total_seconds=seconds))
                    yield pb.AskResponse(outcome=outcome)


async def search(site: Site, grant: Grant, request: pb.SearchRequest) -> pb.SearchResponse:
    check_text(request.phrase, "phrase")
    if request.limit > (most := _MAX_HITS_WITH_JPEGS if request.with_jpegs else MAX_HITS):
        raise InputError(f"The limit must be at most {most}, but is {request.limit}.")
    catalog = site.catalog.get()
    names = dict.fromkeys(map(grant.stream, request.streams)) or filter(grant.covers, catalog.streams)
    streams = [name for name in names if catalog.find(name).has_labels(request.labels)]
    async with site.question():
        hits, unsearched = await site.engine.search(
            request.phrase, streams, request.limit or _USUAL_HITS, window_of(request), with_jpegs=request.with_jpegs
        )
    return pb.SearchResponse(
        hits=[
            pb.Hit(frame=site.cite(hit, catalog.find(hit.stream), with_jpeg=request.with_jpegs), score=hit.score)
            for hit in hits
        ],
        unsearched_streams=unsearched,
    )


ROUTES: Routes = {"Ask": ("ask", ask), "Search": ("ask", search)}
