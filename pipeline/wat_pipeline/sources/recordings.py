"""Opens and decodes a video file."""

import math
from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from fractions import Fraction
from itertools import chain, dropwhile
from pathlib import Path
from typing import TypeAlias

import av
from av.container import InputContainer
from av.format import Flags
from av.stream import Disposition

from wat_pipeline.errors import InputError
from wat_pipeline.sources.clock import Clock
from wat_pipeline.sources.lengths import is_cut_short
from wat_pipeline.sources.pictures import MAX_PIXELS, Sample, Unreadable, check_pixels
from wat_pipeline.sources.video import VideoPicture, once_a_second

_Packet: TypeAlias = "av.Packet[av.VideoStream]"

_DEFAULT_RATE = Fraction(25)
_LONGEST_BROADCAST_GAP_SECONDS = 60
_REORDER_DEPTH = 16  # The most that H.264 allows.


class Recording:
    """One pass over the video in a file."""

    def __init__(self, container: InputContainer, name: str, cut_short: bool) -> None:
        self._container = container
        self._name = name
        self._cut_short = cut_short
        self._format = container.format.name
        self._stream = self._video_stream()
        self._start = self._start_stamp()
        self.seconds = container.duration / av.time_base if container.duration else None

    def samples(self) -> Iterator[Sample | Unreadable]:
        last = None
        for sample in once_a_second(self._decode(), self._clock()):
            if isinstance(sample, Sample):
                last = sample.time
            yield sample
        if self._cut_short:
            readable = "none of it is readable" if last is None else f"it is readable up to {last:.0f} s (see --at)"
            raise InputError(f"{self._name} is incomplete: {readable}.")
        if last is None:
            raise InputError(f"{self._name} has no video frame that can be decoded.")

    def _video_stream(self) -> av.VideoStream:
        streams = [s for s in self._container.streams.video if not s.disposition & Disposition.attached_pic]
        decodable = [s for s in streams if s.codec_context and s.width]
        if not decodable and self._cut_short:
            raise InputError(f"{self._name} is incomplete: none of it is readable.")
        if not decodable:
            raise InputError(f"{self._name} has no video{' that can be decoded' if streams else ''}.")
        stream = max(decodable, key=lambda s: (bool(s.disposition & Disposition.default), s.width * s.height))
        check_pixels(stream.width, stream.height, self._name)
        return stream

    def _start_stamp(self) -> Fraction | None:
        if self._format == "avi":
            return None
        tracks = (self._stream, *self._container.streams.audio)
        starts = [s.start_time * s.time_base for s in tracks if s.start_time is not None and s.time_base]
        return min(starts, default=None)

    def _clock(self) -> Clock:
        # Formats such as MPEG-TS may switch clocks midway. In the others, a gap is time that passed.
        may_leap = Flags.ts_discont in Flags(self._container.format.flags)
        longest_gap = _LONGEST_BROADCAST_GAP_SECONDS if may_leap else math.inf
        return Clock(self._start, 1 / (self._stream.guessed_rate or _DEFAULT_RATE), longest_gap)

    def _decode(self) -> Iterator[VideoPicture | None]:
        decoder = self._stream.codec_context
        decoder.thread_type = "AUTO"
        decoder.options = {"max_pixels": str(MAX_PIXELS)}  # The size may change after the header.
        # The container's pixel aspect overrules the codec's, but only the codec's can change midway.
        declared = self._stream.sample_aspect_ratio
        overruling = declared if declared != decoder.sample_aspect_ratio else None
        for packet in chain(self._skipping_spare_frames(self._packets()), [None]):
            try:
                frames = decoder.decode(packet)
            except av.FFmpegError:
                yield None
                continue
            for frame in frames:
                if self._format == "avi":  # AVI stores decoding times only, and FFmpeg guesses the rest badly.
                    frame.pts = frame.dts
                yield VideoPicture(frame, overruling or decoder.sample_aspect_ratio or Fraction(1))

    def _packets(self) -> Iterator[_Packet]:
        """The packets from the first keyframe on, since earlier ones decode to grey."""
        packets = (packet for packet in self._container.demux(self._stream) if packet.size)
        try:
            yield from dropwhile(lambda packet: not packet.is_keyframe, packets)
        except av.FFmpegError:
            self._cut_short |= self._format != "mpjpeg"  # Whose closing boundary is reported as an error.

    def _skipping_spare_frames(self, packets: Iterator[_Packet]) -> Iterator[_Packet]:
        """Let the decoder pass over a frame that nothing refers to, if an earlier one shares its second."""
        decoder = self._stream.codec_context
        # MP4 stamps need no repair, and H.264, unlike H.265, never refers to a "non-reference" frame.
        safe = decoder.name == "h264" and "mp4" in self._format
        recent: deque[Fraction] = deque(maxlen=_REORDER_DEPTH)
        for packet in packets:
            if safe and packet.pts is not None and self._start is not None and not packet.is_discard:
                time = packet.pts * packet.time_base - self._start
                second = math.floor(time)
                decoder.skip_frame = "NONREF" if any(second <= t < time for t in recent) else "DEFAULT"
                recent.appendleft(time)
            yield packet


@contextmanager
def open_recording(path: Path) -> Iterator[Recording]:
    with path.open("rb", buffering=0) as file:
        cut_short = is_cut_short(file)
        file.seek(0)
        # FFmpeg gets a descriptor alone: no name to take for a pattern, no protocol for a playlist to use.
        options = {"fd": str(file.fileno()), "protocol_whitelist": "fd"}
        try:
            container = av.open("fd:", container_options=options, metadata_errors="replace")
        except av.FFmpegError as error:
            if cut_short:
                raise InputError(f"{path} is incomplete: its index is missing, so none of it is readable.") from error
            raise InputError(f"{path} is not a video or a picture in a known format.") from error
        with container:
            yield Recording(container, str(path), cut_short)
