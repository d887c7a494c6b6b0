"""One stay in the consumer group. Any failure ends it, and the next starts afresh from checkpoints and the log."""

import time
from collections import deque
from collections.abc import Callable, Collection, Iterable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

import structlog
from kafka import ConsumerRebalanceListener, KafkaConsumer, OffsetAndMetadata, TopicPartition
from kafka.coordinator.assignors.cooperative_sticky import CooperativeStickyAssignor
from kafka.errors import KafkaError

from wat_pipeline.settings import Settings
from wat_pipeline.storage.store import OvertakenError
from wat_services.broker.connection import client_options
from wat_services.broker.header_names import tolerate_any_header_name
from wat_services.fleet.keeping.applier import Applier
from wat_services.fleet.keeping.holdings import Holdings
from wat_services.fleet.keeping.partition import Partition
from wat_services.fleet.keeping.resident import Resident
from wat_services.fleet.keeping.router import Router
from wat_services.statuses import UnavailableError

_TIMEOUT_MS = 10_000
_CHECKPOINT_S = 60.0
_REPLAY_S, _WORK_PER_CHECKPOINT = 8.0, 10  # A successor must redo the work since the last one, so keep that short.
_MOST_UNSAVED_BYTES = 256 * 2**20
_SAVERS = 8

_log = structlog.get_logger()


class _Rebalances(ConsumerRebalanceListener):  # type: ignore[misc]
    """It runs on the client's network thread, where waiting would stop heartbeats, so it only takes notes."""

    def __init__(self) -> None:
        self.taken_away: deque[int] = deque()

    def on_partitions_revoked(self, revoked: Iterable[Any]) -> None:
        """The client calls this for lost partitions too. Their epochs tell the two apart."""
        self.taken_away.extend(partition.partition for partition in revoked)

    def on_partitions_assigned(self, assigned: Iterable[Any]) -> None:
        """The consumer's own assignment shows these."""


class Membership:
    def __init__(
        self,
        settings: Settings,
        holdings: Holdings,
        claim: Callable[[int, range], Partition],
        router: Router,
        applier: Applier,
    ) -> None:
        self._topic = settings.kafka_topic
        self._held = holdings.partitions
        self._holdings = holdings
        self._claim, self._router, self._applier = claim, router, applier
        self._rebalances = _Rebalances()
        self._checkpointed_at = self._checked_at = time.monotonic()
        self._work_s = self._checkpoint_s = 0.0
        tolerate_any_header_name()
        self._consumer = KafkaConsumer(
            **client_options(settings),
            group_id=f"{self._topic}.keepers",
            partition_assignment_strategy=[CooperativeStickyAssignor],
            session_timeout_ms=_TIMEOUT_MS,
            heartbeat_interval_ms=1000,
            enable_auto_commit=False,
            auto_offset_reset="earliest",
            isolation_level="read_committed",
            allow_auto_create_topics=False,
            max_poll_records=128,
            metrics_enabled=False,
        )
        self._consumer.subscribe([self._topic], listener=self._rebalances)
        self._consumer.partitions_for_topic(self._topic)  # Or a leader's first round would hand out nothing.

    def step(self) -> None:
        polled = self._poll()
        moved = self._follow_assignment()
        messages = {self._held[tp.partition]: some for tp, some in polled.items() if tp.partition not in moved}
        started = time.monotonic()
        for partition, some in messages.items():
            self._check_continuity(partition, some[0].offset)
            partition.waiting_since = some[0].timestamp / 1000
        self._applier.apply(self._router.route(messages))
        self._router.post.send()
        for partition, some in messages.items():
            partition.advance(some[-1].offset + 1)
            partition.waiting_since = some[-1].timestamp / 1000
        self._note_idle_partitions()
        if messages:
            self._work_s += time.monotonic() - started
        if time.monotonic() - self._checked_at >= 1 and self._is_checkpoint_due():
            self.checkpoint(list(self._held.values()))

    def checkpoint(self, partitions: Collection[Partition]) -> None:
        """Memory is made durable, then the claims are confirmed, and only then are the offsets committed."""
        started = time.monotonic()
        behind = [partition for partition in partitions if partition.next_offset != partition.committed]
        unsaved = {r: home for r, home in self._holdings.residents() if r.unsaved and home in partitions}
        with ThreadPoolExecutor(_SAVERS, "saver") as savers:
            list(savers.map(Partition.confirm, set(unsaved.values())))
            list(savers.map(Resident.save, unsaved))
            list(savers.map(Partition.confirm, behind))
        self._holdings.checkpoints_failing = False
        offsets = {self._named(p.number): OffsetAndMetadata(p.next_offset, "", -1) for p in behind}
        self._checkpointed_at, self._work_s = time.monotonic(), 0.0
        self._checkpoint_s = self._checkpointed_at - started
        with suppress(KafkaError):  # It only spares a successor some reading.
            self._consumer.commit(offsets, timeout_ms=_TIMEOUT_MS // 2)
            for partition in behind:
                partition.committed = partition.next_offset

    def close(self) -> None:
        for number in list(self._held):
            self._held.pop(number).release()
        with suppress(KafkaError):
            self._consumer.close(autocommit=False, timeout_ms=_TIMEOUT_MS // 2)

    def _poll(self) -> Any:
        polled, group = self._consumer.poll(timeout_ms=200), self._consumer._coordinator
        # kafka-python 3.0 loses a join that ends between two polls, and may then never heartbeat or join again.
        if group.rejoining:
            group.request_rejoin()
            group.ensure_active_group(timeout_ms=_TIMEOUT_MS)
        return polled

    def _follow_assignment(self) -> set[int]:
        """Hand over and claim partitions. Returns them, since what was just polled from them is void."""
        if not all(partition.is_held for partition in self._held.values()):
            raise OvertakenError("Another keeper has claimed one of these partitions.")
        taken_away = self._rebalances.taken_away
        moved = {taken_away.popleft() for _ in range(len(taken_away))}
        for partition in [self._held[number] for number in moved if number in self._held]:
            partition.release()
            with suppress(OvertakenError):  # Its next keeper then replays what this one has not saved.
                self.checkpoint([partition])
            del self._held[partition.number]
        for number in sorted({tp.partition for tp in self._consumer.assignment()} - self._held.keys()):
            self._held[number] = partition = self._claim(number, self._unread(number))
            self._consumer.seek(self._named(number), partition.next_offset)
            moved.add(number)
        if moved:
            _log.info("partitions moved", holding=sorted(self._held))
        return moved

    def _unread(self, number: int) -> range:
        named = self._named(number)
        committed = self._consumer.committed(named, timeout_ms=_TIMEOUT_MS)
        return range(committed or 0, self._consumer.end_offsets([named], _TIMEOUT_MS)[named])

    def _check_continuity(self, partition: Partition, offset: int) -> None:
        if offset < partition.next_offset:
            raise UnavailableError(f"Partition {partition.number} has gone back, as it does when its topic is new.")
        named = self._named(partition.number)
        # Transactions leave holes too.
        if offset > partition.next_offset and (
            (start := self._consumer.beginning_offsets([named], _TIMEOUT_MS)[named]) > partition.next_offset
        ):
            _log.error("records expired unread", partition=partition.number, records=start - partition.next_offset)
            partition.lost_before = start

    def _note_idle_partitions(self) -> None:
        for partition in self._held.values():
            if partition.waiting_since is None and partition.has_caught_up:
                continue
            named = self._named(partition.number)
            with suppress(KafkaError):  # It may have been revoked just now.
                end = self._consumer.highwater(named)
                if end is not None and (end <= partition.next_offset or self._consumer.position(named, 0) == end):
                    partition.reach_end()

    def _is_checkpoint_due(self) -> bool:
        self._checked_at = time.monotonic()
        return (
            self._checked_at - self._checkpointed_at >= _CHECKPOINT_S
            or self._work_s >= max(_REPLAY_S, _WORK_PER_CHECKPOINT * self._checkpoint_s)
            or sum(resident.unsaved_bytes for resident, _ in self._holdings.residents()) >= _MOST_UNSAVED_BYTES
        )

    def _named(self, number: int) -> Any:
        return TopicPartition(self._topic, number)
