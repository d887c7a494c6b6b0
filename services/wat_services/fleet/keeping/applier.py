"""Applies records to their streams. What comes of it depends on their order, and not on how they are batched."""

import time
from collections import deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from dataclasses import dataclass
from itertools import islice

from wat_pipeline.errors import WatError
from wat_pipeline.memory.holds import Hold
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.storage.format import Erasure, LogState
from wat_pipeline.storage.store import OutageError
from wat_pipeline.times import LAST_UNIX_TIME, mistimed
from wat_pipeline.tracing import tracer
from wat_pipeline.watching import retention
from wat_pipeline.watching.describers import Describer
from wat_pipeline.watching.keeper import Keeper, describe_new
from wat_pipeline.watching.lookout import Judged, Lookout, Sighting
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.broker.records import CAPTURED_AT, TRACE
from wat_services.fleet.dispatch import joining
from wat_services.fleet.keeping.arrivals import Arrival
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.post import Post
from wat_services.fleet.keeping.resident import Resident

_MOST_NEW = 128
_MOST_ERASURES = 100


@dataclass(frozen=True)
class Applier:
    topic_id: str
    describer: Describer
    post: Post
    on_deleted: Callable[[str], None]

    def apply(self, residents: dict[Resident, Partition]) -> None:
        """All that waits, in rounds: each stream's next run of frames, then one batch for the encoders."""
        while residents := {resident: home for resident, home in residents.items() if resident.waiting}:
            with ExitStack() as spans:
                runs = {}
                for resident, home in residents.items():
                    if parent := resident.waiting[0].record.headers.get(TRACE):
                        spans.enter_context(joining({TRACE: parent.decode(errors="replace")}))
                        spans.enter_context(tracer.start_as_current_span("apply"))
                    if resident.waiting[0].is_command:
                        self._obey(resident, home)
                    elif run := self._look(resident, home):
                        runs[resident] = run
                self.post.send()  # Before a save could mark a rejected record as done with.
                self._remember(runs)

    def _look(self, resident: Resident, home: Partition) -> tuple[list[Sighting], Lookout] | None:
        with resident.despite_damage(), resident.writing() as keeper:
            is_judged = resident.waiting[0].is_judged
            lookout = Lookout(None, keeper.state.log.pace) if is_judged else keeper.lookout
            # Records that Kafka dropped unread may hide a change, so no picture speaks for their time.
            positions, log = keeper.state.log.positions, self._log_of(home.number)
            if positions.get(log, -1) < home.lost_before - 1:
                positions[log] = home.lost_before - 1
                keeper.state.pace.interrupt()
                keeper.state.log.pace.interrupt()
            return keeper.look(self._samples(resident, keeper, is_judged), lookout, _MOST_NEW), lookout
        while resident.waiting and not resident.waiting[0].is_command:
            self.post.reject(resident.waiting.popleft(), resident.damage)
        return None

    def _samples(self, resident: Resident, keeper: Keeper, is_judged: bool) -> Iterator[Sample | Judged | Unreadable]:
        waiting = resident.waiting
        while waiting and not waiting[0].is_command and waiting[0].is_judged == is_judged:
            arrival, log = waiting.popleft(), keeper.state.log
            if not self._is_next(arrival, keeper) or log.paused or _was_erased(arrival, log):
                continue
            if mistimed(arrival.time, arrival.origin.appended_at):
                keeper.state.counters.mistimed += 1
                self.post.reject(arrival, f"{CAPTURED_AT} is not Unix milliseconds from 2000 to a minute from now.")
                continue
            if isinstance(sample := arrival.sample(), Unreadable):
                self.post.reject(arrival, sample.reason)
            resident.last_wait_s = max(0, time.time() - arrival.origin.appended_at)
            yield sample

    def _remember(self, runs: dict[Resident, tuple[list[Sighting], Lookout]]) -> None:
        descriptions = iter(describe_new(self.describer, (s for sightings, _ in runs.values() for s in sightings)))
        for resident, (sightings, lookout) in runs.items():
            own = list(islice(descriptions, sum(bool(sighting.jpeg) for sighting in sightings)))
            with resident.despite_damage(), resident.writing() as keeper:
                keeper.remember(sightings, iter(own), lookout)
                if keeper.has_full_segment:
                    keeper.save()
            if sightings:
                resident.last_arrival = time.monotonic()

    def _obey(self, resident: Resident, home: Partition) -> None:
        arrival = resident.waiting.popleft()
        try:
            outcome = self._delete(resident, arrival) if arrival.seal.command.delete else self._edit(resident, arrival)
            if outcome is not None:
                home.conclude(arrival.origin.offset, outcome)
        except OutageError:
            raise
        except WatError as refusal:
            home.conclude(arrival.origin.offset, refusal)

    def _edit(self, resident: Resident, arrival: Arrival) -> int | None:
        """How many frames it erased. None for a command that is being replayed."""
        command = arrival.seal.command
        with resident.writing() as keeper:
            if not self._is_next(arrival, keeper):
                return None
            match command.WhichOneof("action"):
                case "forget":
                    since, until, log = command.forget.since, command.forget.until, keeper.state.log
                    retention.refuse_if_held_within(keeper, since, until)
                    _note_erasure(log, since, until, arrival)
                    return retention.forget(keeper, since, until)
                case "add_hold":
                    retention.add_hold(keeper, Hold.model_validate(command.add_hold, from_attributes=True))
                case "release_hold":
                    retention.release_hold(keeper, command.release_hold)
                case "expire_before":
                    retention.expire(keeper, command.expire_before)
                case "obey":
                    keeper.state.log.paused = command.obey.paused
                    retention.set_limits(command.obey.disk_budget or None, keeper.state.holds.quota_bytes, keeper)
        return 0

    def _delete(self, resident: Resident, arrival: Arrival) -> int | None:
        log = LogState(positions={self._log_of(arrival.origin.partition): arrival.origin.offset})
        with resident.despite_damage(), resident.reading() as keeper:  # A damaged stream can be deleted too.
            if not self._is_next(arrival, keeper):
                return None
            retention.refuse_if_held(keeper.state)
            log.positions = keeper.state.log.positions
        _note_erasure(log, 0, LAST_UNIX_TIME, arrival)
        resident.erase(log)
        self.on_deleted(resident.name)
        resident.waiting = deque(a for a in resident.waiting if a.seal.sender != wire.Seal.SENDER_CAMERA)
        return 0

    def _is_next(self, arrival: Arrival, keeper: Keeper) -> bool:
        """True once for each record. It then counts as applied."""
        positions, log = keeper.state.log.positions, self._log_of(arrival.origin.partition)
        if arrival.origin.offset <= positions.get(log, -1):
            return False
        positions[log], keeper.unsaved = arrival.origin.offset, True
        return True

    def _log_of(self, partition: int) -> str:
        return f"{self.topic_id}/{partition}"


def _note_erasure(log: LogState, since: float, until: float, order: Arrival) -> None:
    erasure = Erasure(since=since, until=until, ordered_at=order.origin.appended_at)
    log.erasures = [*log.erasures, erasure][-_MOST_ERASURES:]


def _was_erased(arrival: Arrival, log: LogState) -> bool:
    """A frame that was sent before an order to erase it can still come after it."""
    if arrival.seal.sender == wire.Seal.SENDER_CAMERA:
        sent_at = arrival.time  # It may have waited in the keeper's outbox.
    elif arrival.seal.HasField("forwarded_from"):
        sent_at = arrival.origin.appended_at
    else:
        return False
    return any(e.since <= arrival.time <= e.until and sent_at <= e.ordered_at for e in log.erasures)
