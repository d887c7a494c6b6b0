"""Turns a camera's frames into records. What its gate finds unchanged costs only a heartbeat."""

from wat_pipeline.errors import InputError
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_pipeline.watching.gate import ChangeGate
from wat_pipeline.watching.lookout import Lookout
from wat_services.broker.records import CAPTURED_AT, CHANGED, REPEATS, Record, write_time

_REFRESH_S = 60.0  # A heartbeat brings the picture this often, in case memory has lost or forgotten it.


class Feed:
    def __init__(self, stream: str, gate: ChangeGate | None) -> None:
        self._key = stream.encode()
        self._lookout = Lookout(gate)
        self._changed_at = self._pictured_at = 0.0

    def record(self, sample: Sample | Unreadable) -> Record | None:
        """None for a frame that is unreadable."""
        if isinstance(sample, Unreadable) or not (sighting := self._lookout.look(sample, gapless=False)):
            return None
        headers, jpeg = {CAPTURED_AT: write_time(sample.time)}, sighting.jpeg
        if not jpeg:
            headers[REPEATS] = write_time(self._changed_at)
            try:
                jpeg = sample.picture.jpeg() if sample.time - self._pictured_at >= _REFRESH_S else b""
            except InputError:
                return None
        elif self._lookout.gate:
            headers[CHANGED], self._changed_at = sighting.focus.tobytes(), sample.time
        if jpeg:
            self._pictured_at = sample.time
        return Record(self._key, jpeg, headers)
