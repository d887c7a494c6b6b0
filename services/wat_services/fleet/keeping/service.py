"""What a keeper answers for the fleet's other parts."""

import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import grpc
import numpy as np
import structlog
import torch
from google.protobuf.message_factory import GetMessageClass

from wat_pipeline.errors import ModelError, StorageError, WatError
from wat_pipeline.results import Frame
from wat_pipeline.storage.store import OutageError
from wat_pipeline.thinking.evidence import SHORT_TERM
from wat_pipeline.thinking.finder import Finder
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import Window
from wat_pipeline.watching import exports
from wat_pipeline.watching.keeper import Keeper
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_protos.v1 import wat_pb2 as pb
from wat_services.fleet.directory import Directory
from wat_services.fleet.dispatch import joining
from wat_services.fleet.keeping.changes import Changes
from wat_services.fleet.keeping.holdings import Holdings
from wat_services.fleet.keeping.steward import Steward
from wat_services.statuses import code_of
from wat_services.stream_status import memory_status, period_message, state_of

Result = TypeVar("Result")

_WAIT_S = 2.0  # A caller tries again, so that no thread here is held for long.

_log = structlog.get_logger()


@dataclass(frozen=True)
class KeeperService:
    directory: Directory
    holdings: Holdings
    steward: Steward
    finder: Finder
    descriptor: str
    device: torch.device
    changes: Changes = field(default_factory=Changes)

    def handlers(self) -> grpc.GenericRpcHandler:
        routes: dict[str, Callable[[Any], Any]] = {
            "AwaitRecord": self._await_record,
            "FollowCatalog": self._follow_catalog,
            "Gather": self._gather,
            "Rank": self._rank,
            "GetFrame": self._get_frame,
            "Export": self._export,
            "GetStatuses": self._get_statuses,
            "GetHealth": lambda _: wire.GetHealthResponse(checkpoints_failing=self.holdings.checkpoints_failing),
            "GetChanges": self._get_changes,
        }
        service = wire.DESCRIPTOR.services_by_name["KeeperService"]
        return grpc.method_handlers_generic_handler(
            service.full_name,
            {
                method.name: grpc.unary_stream_rpc_method_handler(
                    partial(_serve, method, routes[method.name]),
                    GetMessageClass(method.input_type).FromString,
                    lambda response: response.SerializeToString(),
                )
                for method in service.methods
            },
        )

    def _await_record(self, request: wire.AwaitRecordRequest) -> wire.AwaitRecordResponse:
        partition = self.holdings.partition(request.partition)
        if request.is_command:
            return wire.AwaitRecordResponse(erased_frames=partition.outcome(request.offset, _WAIT_S))
        partition.await_applied(request.offset, _WAIT_S)
        return wire.AwaitRecordResponse()

    def _follow_catalog(self, request: wire.FollowCatalogRequest) -> wire.FollowCatalogResponse:
        self.directory.catalog.refresh()
        while awaited := self.steward.tend():  # Rules that were on their way may be out of date when they arrive.
            for partition, offset in awaited:
                partition.await_applied(offset, _WAIT_S)
        return wire.FollowCatalogResponse()

    def _gather(self, request: wire.GatherRequest) -> wire.GatherResponse:
        query = self.finder.query(Question(request.question), request.usual_frames)
        evidence = self._read(request.stream, partial(self.finder.gather, query, _window(request)))
        return wire.GatherResponse(frames=map(_frame, evidence.frames), as_of=evidence.as_of)

    def _rank(self, request: wire.RankRequest) -> wire.RankResponse:
        self._check_descriptor(request.descriptor)
        vector = torch.from_numpy(np.frombuffer(request.vector, "<f4").copy()).to(self.device)
        response = wire.RankResponse()

        def rank(ids: list[int], keeper: Keeper) -> None:
            among = keeper.memory.showing(*_window(request))
            if ids:  # Short-term memory stays, because the query is fused with it.
                older = np.flatnonzero(among)[:-SHORT_TERM]
                among[older] = np.isin(keeper.memory.entries.rows["id"][older], ids)
            best = sorted(response.scores, reverse=True)
            to_beat = best[request.limit - 1] if len(best) >= request.limit else -1
            entries = keeper.memory.window(*_window(request), among=among)
            rows, scores = self.finder.rank(vector, entries, request.limit, to_beat)
            response.frames.extend(map(_frame, keeper.frames(rows, with_jpegs=request.with_jpegs)))
            response.scores.extend(scores)

        for candidates in request.candidates:
            try:
                self._read(candidates.stream, partial(rank, list(candidates.ids)))
            except StorageError:
                response.unreadable_streams.append(candidates.stream)
        return response

    def _get_frame(self, request: wire.GetFrameRequest) -> wire.GetFrameResponse:
        moment = request.time if request.HasField("time") else None
        return wire.GetFrameResponse(frame=_frame(self._read(request.stream, partial(exports.frame_at, moment))))

    def _export(self, request: wire.ExportRequest) -> Iterator[wire.ExportResponse]:
        export = exports.Export(_window(request))
        while frames := self._read(request.stream, export.next_frames):
            yield from (wire.ExportResponse(frame=_frame(frame)) for frame in frames)
        for period in self._read(request.stream, export.periods):
            yield wire.ExportResponse(period=period_message(period).SerializeToString())

    def _get_statuses(self, request: wire.GetStatusesRequest) -> wire.GetStatusesResponse:
        return wire.GetStatusesResponse(statuses=(self._status(name).SerializeToString() for name in request.streams))

    def _get_changes(self, request: wire.GetChangesRequest) -> wire.GetChangesResponse:
        self._check_descriptor(request.descriptor)
        partition = self.holdings.partition(request.partition)
        partition.await_readable(_WAIT_S)
        return self.changes.since(request.cursor, partition)

    def _check_descriptor(self, theirs: str) -> None:
        if theirs != self.descriptor:  # As during an upgrade that changes the model.
            raise ModelError(f"This keeper's descriptors are {self.descriptor}, and not {theirs}.")

    def _status(self, stream: str) -> pb.Status:
        home = self.holdings.home_of(stream)
        resident, camera = home.resident(stream), self.steward.cameras.get(stream)
        status, patience_s = pb.Status(), 0.0
        with resident.despite_damage(), resident.reading() as keeper:
            status = memory_status(keeper)
            paces = [pace for pace in (keeper.state.pace, keeper.state.log.pace) if pace.last_time]
            patience_s = max((pace.patience_s for pace in paces), default=0)
        status.problem = resident.damage or (camera.problem if camera else "")
        paused = stream in self.directory.catalog.get().paused
        status.state = state_of(resident.last_arrival, status.problem, patience_s, paused=paused)
        if not (status.problem or home.has_caught_up):
            status.problem = "Its keeper is still replaying the log."
        waiting_since = home.waiting_since
        status.lag = max(0, time.time() - waiting_since) if waiting_since else resident.last_wait_s
        return status

    def _read(self, stream: str, reader: Callable[[Keeper], Result]) -> Result:
        home = self.holdings.home_of(stream)
        home.await_readable(_WAIT_S)
        with home.resident(stream).reading() as keeper:
            return reader(keeper)


def _serve(method: Any, run: Callable[[Any], Any], request: Any, context: grpc.ServicerContext) -> Iterator[Any]:
    try:
        with joining(dict(context.invocation_metadata())):
            responses = run(request) if method.server_streaming else [run(request)]
        yield from responses
    except WatError as error:
        # UNAVAILABLE has the caller look for another keeper, which would not help here.
        is_lasting = isinstance(error, StorageError | ModelError) and not isinstance(error, OutageError)
        context.abort(grpc.StatusCode.DATA_LOSS if is_lasting else code_of(error), str(error)[:1000])
    except Exception:
        _log.exception("call failed", method=method.name)
        context.abort(grpc.StatusCode.INTERNAL, "A keeper failed. Its log has the cause.")


def _window(request: Any) -> Window:
    return request.window.since, request.window.until


def _frame(frame: Frame) -> wire.Frame:
    return wire.Frame(**vars(frame))
