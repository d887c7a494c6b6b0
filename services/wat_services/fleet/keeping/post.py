"""Records that go elsewhere: to their stream's home, or to the dead letters."""

from collections import defaultdict
from itertools import zip_longest

from wat_pipeline.settings import Settings
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.broker.records import CAPTURED_AT, MAX_PICTURE_BYTES, Record, write_time
from wat_services.broker.sender import Sender
from wat_services.broker.topics import dead_letter_topic
from wat_services.fleet.dispatch import sealed
from wat_services.fleet.identity import Identity
from wat_services.fleet.keeping.arrivals import Arrival

_LONGEST_KEY = 1000


class Post:
    def __init__(self, settings: Settings, sender: Sender, identity: Identity) -> None:
        self._settings = settings
        self._sender = sender
        self._identity = identity
        self._forwards: defaultdict[str, list[Record]] = defaultdict(list)
        self._dead: list[Record] = []

    def forward(self, arrival: Arrival, home: int) -> None:
        seal = wire.Seal(forwarded_from=arrival.origin)
        self._forwards[arrival.stream].append(sealed(self._identity, arrival.record, seal, home))

    def reject(self, arrival: Arrival, reason: str) -> None:
        if arrival.is_from_outside:  # The fleet's own senders have been told.
            self.bury(arrival.record.key, arrival.record.value, arrival.origin, reason, arrival.time)

    def bury(self, key: bytes, value: bytes, origin: wire.Origin, reason: str, time: float | None = None) -> None:
        headers = {
            "wat_reason": reason.encode(errors="backslashreplace"),
            "wat_origin": f"{origin.partition}/{origin.offset}".encode(),
            **({} if time is None else {CAPTURED_AT: write_time(time)}),
        }
        self._dead.append(Record(key[:_LONGEST_KEY], value if len(value) <= MAX_PICTURE_BYTES else b"", headers))

    def send(self) -> None:
        """Returns once the broker has them all."""
        # A home skips all up to the last offset that it has seen, so no record may overtake one that is in doubt.
        for one_of_each in zip_longest(*self._forwards.values()):
            self._sender.deliver([record for record in one_of_each if record])
        if self._dead:
            self._sender.deliver(self._dead, dead_letter_topic(self._settings))
        self._forwards.clear()
        self._dead.clear()
