"""One connection to a live source: a network camera, a webcam, or a file played in real time."""

import sys
import threading
import time
from collections.abc import Generator
from dataclasses import dataclass, field, replace
from fractions import Fraction

import av
import certifi
from av.container import InputContainer

from wat_pipeline.errors import InputError
from wat_pipeline.sources.addresses import is_url, shown, with_credentials
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import MAX_PIXELS, Sample, Unreadable
from wat_pipeline.sources.video import VideoPicture
from wat_pipeline.sources.wall_clock import WallClockSampler

_OPEN_S, _READ_S = 10.0, 10.0
_WEBCAM = "webcam:"
_WEBCAM_DRIVERS = {
    "linux": ("v4l2", "/dev/video{}"),
    "darwin": ("avfoundation", "{}:none"),
    "win32": ("dshow", "video={}"),
}

Samples = Generator[Sample | Unreadable]


def is_file(source: str) -> bool:
    return not is_url(source) and not source.startswith(_WEBCAM)


@dataclass(frozen=True)
class LiveSource:
    source: str = field(repr=False)
    username: str = field(default="", repr=False)
    password: str = field(default="", repr=False)
    insecure_tls: bool = False

    def samples(self, stop: threading.Event) -> Samples:
        """One picture a second, timed by the wall clock, until `stop`. A failure is an InputError with no secret."""
        return self._play(stop) if is_file(self.source) else self._receive(stop)

    def _play(self, stop: threading.Event) -> Samples:
        """Over and over, like a camera whose day repeats."""
        while not stop.is_set():
            started, last = time.monotonic(), 0.0
            for sample in open_source(self.source).samples():
                if stop.wait(started + sample.time - time.monotonic()):
                    return
                last = sample.time
                yield replace(sample, time=time.time())
            stop.wait(started + last + 1 - time.monotonic())

    def _receive(self, stop: threading.Event) -> Samples:
        sampler: WallClockSampler[VideoPicture | None] = WallClockSampler()
        problem = "its video ended"
        try:
            with self._open() as container:
                for picture, stamp in _decode(container, stop):
                    yield from map(_sample, sampler.add(picture, stamp, time.time()))
        except av.ExitError:
            problem = "it sent nothing in time"
        except (av.FFmpegError, ValueError) as error:
            problem = getattr(error, "strerror", None) or "it cannot be opened"  # The rest repeats the URL.
        except InputError as error:
            problem = str(error)
        yield from map(_sample, sampler.flush())
        if not stop.is_set():
            raise InputError(f"{shown(self.source)} failed: {problem}.")

    def _open(self) -> InputContainer:
        if not is_url(self.source):
            driver, device = _WEBCAM_DRIVERS[sys.platform]
            return av.open(device.format(self.source.removeprefix(_WEBCAM)), format=driver, timeout=(_OPEN_S, _READ_S))
        is_rtsp = self.source.lower().startswith("rtsp")
        options = {
            # Whatever a playlist or a redirect says, nothing local can be read.
            "protocol_whitelist": "tcp,tls,rtp,udp" if is_rtsp else "tcp,tls,http,https,crypto",
            "rtsp_transport": "tcp",
            "allowed_media_types": "video",
            "tls_verify": "0" if self.insecure_tls else "1",
            "ca_file": certifi.where(),
            "analyzeduration": "500000",
            "fpsprobesize": "0",
        }
        url = with_credentials(self.source, self.username, self.password)
        return av.open(url, container_options=options, timeout=(_OPEN_S, _READ_S), metadata_errors="replace")


def _decode(container: InputContainer, stop: threading.Event) -> Generator[tuple[VideoPicture | None, float | None]]:
    """Pictures with the camera's own stamps. None stands for a damaged one."""
    if not (streams := [stream for stream in container.streams.video if stream.codec_context]):
        raise InputError("it has no video")
    stream = max(streams, key=lambda stream: stream.width * stream.height)
    stream.codec_context.options = {"max_pixels": str(MAX_PIXELS)}
    # Motion JPEG has no stamps, so FFmpeg makes some up.
    is_stamped = "jpeg" not in container.format.name
    has_keyframe = False
    for packet in container.demux(stream):
        if stop.is_set():
            return
        if not (has_keyframe := has_keyframe or packet.is_keyframe):
            continue
        try:
            frames = stream.codec_context.decode(packet)
        except av.FFmpegError:
            yield None, None
            continue
        for frame in frames:
            picture = VideoPicture(frame, stream.codec_context.sample_aspect_ratio or Fraction(1))
            yield None if frame.is_corrupt else picture, frame.time if is_stamped else None


def _sample(settled: tuple[float, VideoPicture | None]) -> Sample | Unreadable:
    time, picture = settled
    return Sample(time, picture) if picture else Unreadable(time, "A frame is damaged.")
