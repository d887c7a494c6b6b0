"""One stream's frames that wait to be watched, and its claim on the encoder."""

import math
import threading
import time
from collections import Counter, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import Future
from dataclasses import dataclass, field

from wat_pipeline.sources.pictures import Sample, Unreadable, still_sample
from wat_pipeline.times import mistimed

_LIVE_FRAMES = 15  # Room for one HLS segment.
_LOAD_MEMORY_S = 60.0
_NOVELTY_MEMORY_FRAMES = 30  # So one visit of up to 20 s does not make a stream busy.
_STALE_S = 3.0


@dataclass
class Delivery:
    """Pictures that someone waits to hear are stored. None of them is ever shed."""

    pictures: Sequence[tuple[bytes, float]]
    arrived: float = field(default_factory=time.monotonic)
    taken: int = 0
    rejected: dict[int, str] = field(default_factory=dict)
    stored: Future[dict[int, str]] = field(default_factory=Future)


class Inbox:
    """Any thread puts frames in. Only the watching thread takes them out."""

    def __init__(self, stream: str) -> None:
        self.stream = stream
        self.deliveries: deque[Delivery] = deque()
        self.last_arrival: float | None = None
        self.last_frame_time: float | None = None
        self._live: deque[tuple[float, Sample | Unreadable]] = deque()
        self._lock = threading.Lock()
        self._skipped: Counter[str] = Counter()
        self._last_wait_s = 0.0
        self._novelty = 0.0
        self._forgotten = math.inf, math.inf
        self._load, self._load_at = 0.0, time.monotonic()

    @property
    def has_live_frames(self) -> bool:
        return bool(self._live)

    @property
    def load(self) -> float:
        """The frames per second that it has had encoded of late."""
        return self._load * math.exp((self._load_at - time.monotonic()) / _LOAD_MEMORY_S)

    @property
    def lag_s(self) -> float:
        with self._lock:
            arrivals = [arrived for arrived, _ in self._live] + [d.arrived for d in self.deliveries.copy()]
        return time.monotonic() - min(arrivals) if arrivals else self._last_wait_s

    def charge(self, were_new: Sequence[bool]) -> None:
        """Take note of which of the frames just looked at need the encoder."""
        self._load, self._load_at = self.load + sum(were_new) / _LOAD_MEMORY_S, time.monotonic()
        for is_new in were_new:
            self._novelty += (is_new - self._novelty) / _NOVELTY_MEMORY_FRAMES

    def offer(self, sample: Sample | Unreadable) -> None:
        """A camera's frame. When there is no room, the oldest goes."""
        with self._lock:
            self.last_arrival, self.last_frame_time = time.monotonic(), sample.time
            if self._forgotten[0] <= sample.time <= self._forgotten[1]:
                return
            if len(self._live) == _LIVE_FRAMES:
                self._shed_oldest()
            self._live.append((self.last_arrival, sample))

    def take_live(self) -> Iterator[Sample | Unreadable]:
        """A stream whose frames are mostly new skips ahead when it falls behind. A quiet one loses nothing."""
        while True:
            with self._lock:
                stale = time.monotonic() - _STALE_S
                while len(self._live) > 1 and self._live[0][0] < stale and self._novelty > 0.5:
                    self._shed_oldest()
                if not self._live:
                    return
                arrived, sample = self._live.popleft()
            self._last_wait_s = time.monotonic() - arrived
            yield sample

    def take(self, delivery: Delivery) -> Iterator[Sample | Unreadable]:
        """The delivery's remaining pictures, decoded one by one."""
        if not delivery.taken:
            self._last_wait_s = time.monotonic() - delivery.arrived
        while (index := delivery.taken) < len(delivery.pictures):
            delivery.taken += 1
            data, taken_at = delivery.pictures[index]
            if reason := mistimed(taken_at, time.time()):
                delivery.rejected[index] = reason
                with self._lock:
                    self._skipped["mistimed"] += 1
                continue
            sample = still_sample(self.stream, data, taken_at)
            if isinstance(sample, Unreadable):
                delivery.rejected[index] = sample.reason
            else:
                self.last_arrival, self.last_frame_time = time.monotonic(), max(taken_at, self.last_frame_time or 0)
            yield sample

    def take_skipped(self) -> Counter[str]:
        """How many frames have been shed or mistimed since the last call."""
        with self._lock:
            skipped, self._skipped = self._skipped, Counter()
        return skipped

    def drop_live(self, since: float, until: float) -> None:
        """Drop the camera's frames of a forgotten window, also those that it has yet to pass on."""
        with self._lock:
            self._forgotten = since, min(until, time.time())
            self._live = deque(item for item in self._live if not since <= item[1].time <= until)

    def _shed_oldest(self) -> None:
        self._live.popleft()
        self._skipped["shed"] += 1
