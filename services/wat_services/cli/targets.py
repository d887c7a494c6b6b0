"""What `wat ask` and `wat search` are about: a file on this machine, or streams on a server."""

import os
import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, tzinfo
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, Protocol
from zoneinfo import ZoneInfo

from wat_pipeline.errors import InputError, NotFoundError
from wat_pipeline.results import Frame
from wat_pipeline.thinking.question import Question
from wat_pipeline.times import check_window
from wat_services.cli.output import note, progress
from wat_services.cli.remote import all_streams, connect
from wat_services.cli.times import moment, position

if TYPE_CHECKING:
    from wat_protos.v1 import wat_pb2 as pb


@dataclass(frozen=True)
class Citation:
    stream: str
    time: float
    until: float
    jpeg: bytes
    zone: tzinfo = UTC
    extras: Mapping[str, object] = field(default_factory=dict)
    label: str = ""
    """For saved frames, in place of a file's whole path."""


@dataclass(frozen=True)
class Reply:
    text: str
    choice: int | None
    evidence: list[Citation]
    as_of: float


@dataclass(frozen=True)
class Request:
    """The flags, as typed."""

    at: str | None
    since: str | None
    until: str | None
    with_jpegs: bool
    config: Path | None
    settings: Mapping[str, Any]

    def window(self, read: Callable[[str, bool], float]) -> dict[str, float | None]:
        """`read` takes a time, and whether it is an end."""
        since = None if self.since is None else read(self.since, False)
        until = min((read(text, True) for text in (self.until, self.at) if text is not None), default=None)
        check_window(since, until)
        return {"since": since, "until": until}


class Target(Protocol):
    def ask(self, question: Question, on_text: Callable[[str], None]) -> Reply: ...

    def search(self, phrase: str, limit: int) -> list[Citation]: ...


def open_target(name: str, request: Request) -> Target:
    """A path that exists is a file, unless --server is given. Any other name is a stream, if there is a server."""
    from wat_pipeline.settings import load_settings
    from wat_services.local_server import ADDRESS, recall

    settings = load_settings(request.config, **request.settings)
    has_server = settings.server or recall(settings.data_dir, ADDRESS)
    if not request.settings["server"] and (os.path.lexists(name) or not name or not has_server):
        if name and not os.path.lexists(name) and not Path(name).suffix:
            raise InputError(f"There is no file called {name!r}, and no server is running to have such a stream.")
        return File(name, request, settings.data_dir / "files")
    from wat_services.statuses import UnavailableError

    try:
        return Streams([name], {}, request)
    except NotFoundError:
        raise NotFoundError(f"There is no file or stream called {name!r}.") from None
    except UnavailableError as error:
        raise UnavailableError(f"There is no file called {name!r}. {error}") from None


class File:
    def __init__(self, name: str, request: Request, data_dir: Path) -> None:
        from wat_pipeline.sources.files import open_source

        # All that can be refused is refused here, before the seconds that torch takes to import.
        self._name, self._window = name, request.window(lambda text, is_end: position(text))
        at, source = None if request.at is None else position(request.at), open_source(name)

        from wat_pipeline import Watcher
        from wat_services.cli.file_memory import remember

        self._watcher = Watcher(config=request.config, **{**request.settings, "data_dir": data_dir})
        with progress(f"Watching {source.path.name}") as advance:
            self._stream, watched = remember(self._watcher, source.path, at, advance)
        if watched.unreadable:
            note(f"Skipped {watched.unreadable} unreadable frame(s). `wat doctor` on the same path lists them.")

    def ask(self, question: Question, on_text: Callable[[str], None]) -> Reply:
        answer = self._watcher.ask(self._stream, question.text, question.options, on_text=on_text, **self._window)
        evidence = [self._cite(frame) for frame in answer.evidence]
        return Reply(answer.text, answer.choice, evidence, answer.as_of)

    def search(self, phrase: str, limit: int) -> list[Citation]:
        hits = self._watcher.search(phrase, [self._stream], limit, **self._window)
        return [self._cite(hit, score=hit.score) for hit in hits]

    def _cite(self, frame: Frame, **extras: object) -> Citation:
        return Citation(self._name, frame.time, frame.until, frame.jpeg, UTC, extras, Path(self._name).stem)


class Streams:
    """The named streams, or else all that have the labels."""

    def __init__(self, names: Sequence[str], labels: Mapping[str, str], request: Request) -> None:
        given = dict(request.settings)
        self._client = connect(given.pop("server"), given.pop("data_dir"), request.config)
        self._names, self._labels, self._with_jpegs = names, labels, request.with_jpegs
        zones = {self._client.get_stream(name).time_zone for name in names}
        if for_files := [setting for setting, value in given.items() if value is not None]:
            raise InputError(f"--{for_files[0].replace('_', '-')} is for files. For streams, give it to `wat serve`.")

        def read(text: str, is_end: bool) -> float:
            found = zones or {stream.time_zone for stream in all_streams(self._client, labels)} or {"UTC"}
            moments = {moment(text, partial(ZoneInfo, zone), now, is_end=is_end) for zone in found}
            if len(moments) > 1:
                raise InputError(f"{text!r} differs between these streams' time zones. Give a date and an offset.")
            return moments.pop()

        now = time.time()
        self._window = request.window(read)

    def ask(self, question: Question, on_text: Callable[[str], None]) -> Reply:
        from wat_services.client import Answer

        steps = []
        for step in self._client.ask_steps(
            self._names[0], question.text, question.options, with_jpegs=self._with_jpegs, **self._window
        ):
            steps.append(step)
            on_text(step.text)
        answer = Answer.of(*steps)
        return Reply(answer.text, answer.choice, [_cite(frame) for frame in answer.evidence], answer.as_of)

    def search(self, phrase: str, limit: int) -> list[Citation]:
        hits = self._client.search(
            phrase, self._names or None, limit, labels=self._labels, with_jpegs=self._with_jpegs, **self._window
        )
        for stream in hits.unsearched_streams:
            note(f"The stream {stream!r} could not be searched. `wat streams status` says why.")
        return [_cite(hit.frame, score=hit.score) for hit in hits]


def _cite(frame: "pb.Frame", **extras: object) -> Citation:
    if frame.recorder_url:
        extras["recorder_url"] = frame.recorder_url
    return Citation(frame.stream, frame.time, frame.until, frame.jpeg, ZoneInfo(frame.time_zone), extras)
