"""The cameras that the API has added to this keeper's streams. Their frames go through the log like any other."""

from collections.abc import Mapping
from functools import partial

from wat_pipeline.profiles import profile_for
from wat_pipeline.settings import Settings
from wat_pipeline.sources.live import LiveSource
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.watching.gate import ChangeGate
from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.broker.feed import Feed
from wat_services.broker.outbox import Outbox
from wat_services.camera import Camera
from wat_services.fleet.dispatch import sealed
from wat_services.fleet.identity import Identity

_SEAL = wire.Seal(sender=wire.Seal.SENDER_CAMERA)


class Cameras:
    def __init__(self, settings: Settings, identity: Identity) -> None:
        self._settings = settings
        self._identity = identity
        self._outbox: Outbox | None = None
        self._connected: dict[str, Camera] = {}

    def get(self, stream: str) -> Camera | None:
        return self._connected.get(stream)

    def follow(self, wanted: Mapping[str, tuple[LiveSource, int]]) -> None:
        """Have just these, each with its stream's home."""
        for name, camera in list(self._connected.items()):
            if name not in wanted or wanted[name][0] != camera.source:
                self._connected.pop(name).stop()
        for name in wanted.keys() - self._connected.keys():
            self._outbox = self._outbox or Outbox(self._settings)
            source, home = wanted[name]
            feed = Feed(name, ChangeGate(self._settings.ignore) if profile_for(self._settings).gated else None)
            self._connected[name] = Camera(name, source, partial(self._send, self._outbox, feed, home))

    def close(self) -> None:
        self.follow({})
        if self._outbox:
            self._outbox.drain(seconds=5)
            self._outbox.close()

    def _send(self, outbox: Outbox, feed: Feed, home: int, sample: Sample | Unreadable) -> None:
        if record := feed.record(sample):
            outbox.put(sealed(self._identity, record, _SEAL, home))
