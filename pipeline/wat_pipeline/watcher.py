"""The Python API."""

import os
import time as clock
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import Any, Self

from wat_pipeline.errors import InputError
from wat_pipeline.memory.entries import Entries
from wat_pipeline.memory.eviction import eviction_rule
from wat_pipeline.memory.stream_memory import Counters
from wat_pipeline.memory.timeline import Period
from wat_pipeline.models.models import Models
from wat_pipeline.profiles import profile_for
from wat_pipeline.results import Answer, Frame, Hit, Watched
from wat_pipeline.settings import load_settings
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Sample, Unreadable, still_sample
from wat_pipeline.thinking.question import MAX_HITS, Question, check_text
from wat_pipeline.thinking.thinker import Thinker
from wat_pipeline.times import check_time, check_window
from wat_pipeline.watching.describers import describer_for
from wat_pipeline.watching.footage import OnProgress, Viewing
from wat_pipeline.watching.keeper import Keeper
from wat_pipeline.watching.streams import Streams


class Watcher:
    """Watches streams into durable memory, and answers questions about them.

    Keywords are settings, such as `profile`, `data_dir` and `capacity`. `config` names a TOML file of them.
    `models` shares another watcher's loaded models, in place of those that the settings name.
    """

    def __init__(self, *, config: str | Path | None = None, models: Models | None = None, **settings: Any) -> None:
        self.settings = load_settings(config, **settings)
        self.models = models or Models(self.settings)
        profile = profile_for(self.settings)
        eviction_rule(profile.eviction)  # A misspelt name fails now, not when memory fills.
        self.describer = describer = describer_for(profile, self.models)
        self.thinker = Thinker(self.settings, self.models, describer)
        self.recipe = f"{profile} {describer.tag} {self.settings.disk_budget:d} {self.settings.ignore}"
        """Everything but the footage that decides what memory holds."""

        device = self.models.hardware.memory_device
        open_keeper = partial(Keeper, settings=self.settings, describer=describer, device=device)
        self.keepers = Streams(self.settings.data_dir / "streams", open_keeper)
        weakref.finalize(self, self.keepers.save)

    def watch(
        self,
        stream: str,
        path: str | os.PathLike[str],
        *,
        start: float | None = None,
        until: float | None = None,
        on_progress: OnProgress = lambda done, total: None,
    ) -> Watched:
        """Watch a video, a still or a folder of stills, up to its second `until`, unless that was done before.

        It lies in the stream from `start`: by default 0, or just after whatever else the stream holds.
        """
        start = None if start is None else check_time(start, "start")
        viewing = Viewing(open_source(path), self.recipe, start, check_window(None, until)[1])
        record = self.keepers.read(stream, viewing.done, or_new=True)
        if record is None:
            with self.keepers.writing(stream) as keeper:
                record = viewing.done(keeper) or viewing.watch(keeper, on_progress)
        return Watched(record.start, record.end, record.unreadable)

    def add_frame(self, stream: str, picture: bytes, time: float | None = None) -> None:
        """Add one encoded picture, taken at `time` (by default now). An unreadable one is counted and refused."""
        sample = still_sample(stream, picture, clock.time() if time is None else time)
        self._add(stream, [sample])
        if isinstance(sample, Unreadable):
            raise InputError(sample.reason)

    def add_frames(self, stream: str, frames: Iterable[tuple[bytes, float]]) -> int:
        """Add (picture, time) pairs in batches. Returns how many were unreadable, and so skipped."""
        return self._add(stream, (still_sample(stream, picture, time) for picture, time in frames))

    def frames(self, stream: str, *, since: float | None = None, until: float | None = None) -> list[Frame]:
        """What memory holds, oldest first."""
        window = check_window(since, until)

        def read(keeper: Keeper) -> list[Frame]:
            rows = keeper.memory.window(*window).rows
            return keeper.frames(rows[rows["long_term"]])

        return self.keepers.read(stream, read)

    def search(
        self,
        phrase: str,
        streams: Sequence[str] | None = None,
        limit: int = 5,
        *,
        since: float | None = None,
        until: float | None = None,
    ) -> list[Hit]:
        """The frames that match the phrase best, best first, from the given streams or from all."""
        check_text(phrase, "phrase")
        if not 1 <= limit <= MAX_HITS:
            raise InputError(f"The limit must be from 1 to {MAX_HITS}, but is {limit}.")
        window = check_window(since, until)
        names = self.streams() if streams is None else [streams] if isinstance(streams, str) else streams
        return self.thinker.search(
            phrase, limit, window, [partial(self.keepers.read, name) for name in dict.fromkeys(names)]
        )

    def ask(
        self,
        stream: str,
        question: str,
        options: Sequence[str] | None = None,
        *,
        since: float | None = None,
        until: float | None = None,
        on_text: Callable[[str], None] = lambda piece: None,
    ) -> Answer:
        """Answer from the frames between `since` and `until`. `on_text` gets the text as it comes."""
        asked = Question(question, options or ())
        evidence = self.keepers.read(stream, partial(self.thinker.gather, asked, check_window(since, until)))
        text, choice = self.thinker.answer(asked, evidence.frames, on_text)
        return Answer(text, choice, evidence.cited, evidence.as_of)

    def streams(self) -> list[str]:
        return self.keepers.names()

    def folder(self, stream: str) -> Path:
        """Where the stream is stored."""
        return self.keepers.folder(stream).path

    def entries(self, stream: str) -> Entries:
        """A copy of the stream's table of entries, with their descriptors."""
        return self.keepers.read(stream, lambda keeper: keeper.memory.window())

    def counters(self, stream: str) -> Counters:
        return self.keepers.read(stream, lambda keeper: keeper.state.counters.model_copy())

    def timeline(self, stream: str) -> list[Period]:
        """The stream's time, divided into what is kept, what was thinned out and gaps with no frames."""
        return self.keepers.read(stream, lambda keeper: keeper.memory.timeline())

    def delete(self, stream: str) -> None:
        """Remove a stream's memory from disk, for good."""
        self.keepers.delete(stream)
        self.models.feature_cache.clear()

    def close(self) -> None:
        """Store the last seconds of any quiet spans. New pictures are stored as they are added."""
        self.keepers.save()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def _add(self, stream: str, samples: Iterable[Sample | Unreadable]) -> int:
        with self.keepers.writing(stream) as keeper:
            unreadable = keeper.state.counters.unreadable
            keeper.add(samples)
            if keeper.archive.unsaved_bytes:
                keeper.save()
            return keeper.state.counters.unreadable - unreadable
