"""The gateway's engine on a fleet. Changes go through Kafka, and reads to the stream's keeper."""

import asyncio
import time
from collections import Counter
from collections.abc import AsyncGenerator, Mapping, Sequence
from contextlib import aclosing, suppress
from datetime import tzinfo

from wat_pipeline.errors import StorageError, WatError
from wat_pipeline.results import Frame, Hit, cited
from wat_pipeline.settings import Settings
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import Window
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_protos.v1 import wat_pb2 as pb
from wat_services.broker.sender import Sender
from wat_services.fleet.directory import Directory
from wat_services.fleet.dispatch import order, sealed, trace_carrier
from wat_services.fleet.handles import Handles, calling, result_of
from wat_services.fleet.keepers import Keepers
from wat_services.fleet.search import Search, by_home
from wat_services.fleet.uploads import records_of
from wat_services.gateway.catalog import Catalog
from wat_services.gateway.engine import Cited, Step
from wat_services.statuses import UnavailableError

_COMMAND_S, _SERVICE_S, _STATUS_S, _SILENCE_S = 30.0, 15.0, 1.0, 300.0
_FROM_API = wire.Seal(sender=wire.Seal.SENDER_API)


class FleetEngine:
    def __init__(self, settings: Settings, directory: Directory, handles: Handles) -> None:
        self._directory, self._handles = directory, handles
        self._keepers, self._sender = Keepers(directory), Sender(settings)
        self._followed = directory.catalog.get()

    async def start(self) -> None:
        """Returns once every service has answered."""
        handles = self._handles
        self._descriptor, self._usual_frames = (
            await handles.encoder.tag.remote(),
            await handles.reasoner.usual_frames.remote(),
        )
        for retriever in handles.retrievers:
            await retriever.check_health.remote()

    async def follow(self, catalog: Catalog) -> None:
        """A keeper that cannot be told now finds out by itself."""
        before, self._followed = self._followed, catalog
        changed = {name for name, config in catalog.streams.items() if config != before.streams.get(name)}
        homes = by_home(names := changed | (catalog.paused ^ before.paused), await self._homes(names))
        await asyncio.gather(*(self._hurry(home, wire.FollowCatalogRequest()) for home in homes))

    async def ask(self, stream: str, question: Question, window: Window, zone: tzinfo) -> AsyncGenerator[Step]:
        request = wire.GatherRequest(
            stream=stream, question=question.text, window=_window(window), usual_frames=self._usual_frames
        )
        evidence = await self._keepers.call(await self._home(stream), request)
        frames = [_frame(frame) for frame in evidence.frames]
        yield Cited(cited(frames), evidence.as_of)
        # The stream's questions go to the same replica, which has its features.
        reasoner = self._handles.reasoner.options(stream=True, session_id=stream)
        steps = reasoner.answer.remote(question, frames, zone, trace_carrier())
        async with calling("reasoner", steps):
            while step := await asyncio.wait_for(anext(steps, None), _SILENCE_S):
                yield step

    async def search(
        self, phrase: str, streams: Sequence[str], limit: int, window: Window, *, with_jpegs: bool
    ) -> tuple[list[Hit], list[str]]:
        embedding = self._handles.encoder.embed_for_search.remote(phrase, trace_carrier())
        vector, translated = await result_of("encoder", embedding, _SERVICE_S)
        search = Search(vector, self._descriptor, limit, window, await self._homes(streams))
        candidates = await search.nominate(translated, streams, self._handles.retrievers)
        return await search.rank(candidates, self._keepers, with_jpegs=with_jpegs), sorted(search.unsearched)

    async def add_frames(self, stream: str, pictures: Sequence[tuple[bytes, float]]) -> Mapping[int, str]:
        if not pictures:
            return {}
        home = await self._home(stream)
        records, rejected = await asyncio.to_thread(records_of, stream, pictures)
        records = [sealed(self._directory.identity, record, _FROM_API, home) for record in records]
        offsets = await asyncio.to_thread(self._sender.deliver, records)
        # They are safe now. Waiting lets the caller read them back, and slows one who is too fast.
        await self._hurry(home, wire.AwaitRecordRequest(partition=home, offset=offsets[-1]))
        return rejected

    async def frame(self, stream: str, time: float | None) -> Frame:
        response = await self._keepers.call(await self._home(stream), wire.GetFrameRequest(stream=stream, time=time))
        return _frame(response.frame)

    async def export(self, stream: str, window: Window) -> AsyncGenerator[Frame | pb.Period]:
        request = wire.ExportRequest(stream=stream, window=_window(window))
        async with aclosing(self._keepers.stream(await self._home(stream), request)) as parts:
            async for part in parts:
                yield _frame(part.frame) if part.HasField("frame") else pb.Period.FromString(part.period)

    async def statuses(self, streams: Sequence[str]) -> list[pb.Status]:
        found: dict[str, pb.Status] = {}

        async def ask(home: int, names: list[str]) -> None:
            try:
                response = await self._keepers.call(home, wire.GetStatusesRequest(streams=names), _STATUS_S)
                found.update(zip(names, map(pb.Status.FromString, response.statuses), strict=True))
            except (UnavailableError, StorageError) as error:
                found.update(dict.fromkeys(names, pb.Status(state=pb.Status.STATE_STALLED, problem=str(error))))

        await asyncio.gather(*(ask(*group) for group in by_home(streams, await self._homes(streams)).items()))
        return [found[stream] for stream in streams]

    async def forget(self, stream: str, window: Window) -> int:
        return await self._erase(stream, wire.Command(forget=_window(window)))

    async def delete(self, stream: str) -> None:
        await self._erase(stream, wire.Command(delete=True))

    async def copies_expire_at(self) -> float:
        with suppress(WatError):  # Someone may have changed the retention.
            await asyncio.to_thread(self._directory.reopen_topics)
        return time.time() + self._directory.topic.longest_life_s

    async def add_hold(self, stream: str, hold: pb.Hold) -> None:
        await self._command(stream, wire.Command(add_hold=wire.Hold.FromString(hold.SerializeToString())))

    async def release_hold(self, stream: str, hold_id: str) -> None:
        await self._command(stream, wire.Command(release_hold=hold_id[:100]))

    async def partitions_failing(self) -> int:
        """How many are not known to be stored as they should."""

        async def is_failing(partition: int) -> bool:
            with suppress(WatError):
                return bool(
                    (await self._keepers.call(partition, wire.GetHealthRequest(), _STATUS_S)).checkpoints_failing
                )
            return True

        return sum(await asyncio.gather(*map(is_failing, range(self._directory.topic.partitions))))

    async def feature_lookups(self) -> Counter[str]:
        return sum(map(Counter, await self._tell_reasoners("lookups")), Counter())

    async def _erase(self, stream: str, command: wire.Command) -> int:
        erased = await self._command(stream, command)
        await self._tell_reasoners("clear_features")
        return erased

    async def _command(self, stream: str, command: wire.Command) -> int:
        home = await self._home(stream)
        (offset,) = await asyncio.to_thread(
            self._sender.deliver, [order(self._directory.identity, stream, command, home)]
        )
        try:
            request = wire.AwaitRecordRequest(partition=home, offset=offset, is_command=True)
            return int((await self._keepers.call(home, request, _COMMAND_S)).erased_frames)
        except UnavailableError as error:
            raise UnavailableError(f"The order is in Kafka and will be obeyed, but is unconfirmed. {error}") from None

    async def _hurry(self, home: int, request: wire.AwaitRecordRequest | wire.FollowCatalogRequest) -> None:
        with suppress(UnavailableError, StorageError):
            await self._keepers.call(home, request)

    async def _tell_reasoners(self, method: str) -> list[dict[str, int]]:
        """What those that are running answer. One that is starting has no features."""
        with suppress(TimeoutError):
            async with asyncio.timeout(_SERVICE_S):
                results = await self._handles.reasoner.broadcast(method).results_async(return_exceptions=True)
                return [result for result in results if isinstance(result, dict)]
        return []

    async def _home(self, stream: str) -> int:
        return (await self._homes([stream]))[stream]

    async def _homes(self, streams: Sequence[str] | set[str]) -> Mapping[str, int]:
        known = self._directory.homes.get().partitions
        return known if known.keys() >= set(streams) else await asyncio.to_thread(self._directory.homes_of, streams)


def _window(window: Window) -> wire.Window:
    return wire.Window(since=window[0], until=window[1])


def _frame(frame: wire.Frame) -> Frame:
    return Frame(frame.stream, frame.time, frame.until, frame.jpeg)
