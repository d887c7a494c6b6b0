"""Keeps one live source connected, for ever, on a thread of its own."""

import threading
from collections.abc import Callable

import structlog
from tenacity import Retrying, retry_if_not_result, wait_exponential_jitter

from wat_pipeline.errors import InputError
from wat_pipeline.sources.live import LiveSource
from wat_pipeline.sources.pictures import Sample, Unreadable
from wat_services.stream_config import StreamConfig

_STEADY_FRAMES = 10  # A connection that gave this many earns a quick reconnection.

_log = structlog.get_logger()


def source_of(config: StreamConfig | None) -> LiveSource | None:
    if config and config.source:
        return LiveSource(config.source, config.username, config.password, config.insecure_tls)
    return None


class Camera:
    def __init__(self, stream: str, source: LiveSource, on_sample: Callable[[Sample | Unreadable], None]) -> None:
        self.source = source
        self.problem = ""
        self._stream = stream
        self._on_sample = on_sample
        self._stop = threading.Event()
        threading.Thread(target=self._run, name=f"camera {stream}", daemon=True).start()

    def stop(self) -> None:
        """No frame is passed on after this, though the thread may wait out a read."""
        self._stop.set()

    def _run(self) -> None:
        backing_off = Retrying(
            retry=retry_if_not_result(bool),
            wait=wait_exponential_jitter(multiplier=0.5, max=30, jitter=0.5),
            sleep=self._stop.wait,  # type: ignore[arg-type]
        )
        while not self._stop.is_set():
            backing_off(self._connect)

    def _connect(self) -> bool:
        """False if the next try should wait longer."""
        frames = 0
        try:
            for sample in () if self._stop.is_set() else self.source.samples(self._stop):
                if self._stop.is_set():
                    break
                if not frames:
                    self.problem = ""
                    _log.info("camera live", stream=self._stream)
                frames += 1
                self._on_sample(sample)
        except Exception as error:
            # Only our own messages are known to be free of the URL.
            problem = str(error) if isinstance(error, InputError) else f"The source failed: {type(error).__name__}."
            if problem != self.problem:
                _log.warning("camera stalled", stream=self._stream, problem=problem)
            self.problem = problem
        return frames >= _STEADY_FRAMES or self._stop.is_set()
