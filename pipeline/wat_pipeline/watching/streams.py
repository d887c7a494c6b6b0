"""The streams in one data folder, shared safely between threads and processes."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

from wat_pipeline.errors import NotFoundError, StorageError
from wat_pipeline.names import folder_name
from wat_pipeline.storage.archive import erase, latest_checkpoint, stored_state
from wat_pipeline.storage.folder import Folder
from wat_pipeline.storage.format import StreamState
from wat_pipeline.storage.store import MissingObjectError, Store
from wat_pipeline.watching.keeper import Keeper
from wat_pipeline.watching.retention import refuse_if_held

Result = TypeVar("Result")


def watched_streams(folders: Iterable[Store]) -> list[str]:
    """The names of those of which something has been watched. A damaged one hides no other."""
    names = []
    for folder in folders:
        with suppress(StorageError):
            if (state := stored_state(folder)) and state.watched:
                names.append(state.stream)
    return sorted(names)


class Streams:
    def __init__(self, root: Path, open_keeper: Callable[[str, Folder], Keeper]) -> None:
        self._root = root
        self._open_keeper = open_keeper
        self._keepers: dict[Path, Keeper] = {}
        self._locks: dict[Path, threading.RLock] = {}

    def names(self) -> list[str]:
        return watched_streams(Folder(path) for path in self._root.glob("*/"))

    def folder(self, stream: str) -> Folder:
        return Folder(self._root / folder_name(stream))

    def read(self, stream: str, reader: Callable[[Keeper], Result], *, or_new: bool = False) -> Result:
        """Run `reader` on the stream's latest state, again if a writer removes an object from under it.

        A stream of which nothing has been watched is an error, unless `or_new`.
        """
        folder = self.folder(stream)
        with self._lock(folder):
            while True:
                checkpoint = latest_checkpoint(folder)
                try:
                    keeper = self._current(stream, folder) if checkpoint or or_new else None
                    if keeper is None or not (keeper.state.watched or or_new):
                        raise NotFoundError(f"Memory has no stream called {stream!r}: nothing of it has been watched.")
                    if keeper.archive.is_outdated:
                        with self.writing(stream) as keeper:
                            keeper.save()
                    return reader(keeper)
                except MissingObjectError:
                    self._keepers.pop(folder.path, None)
                    if latest_checkpoint(folder) == checkpoint:
                        raise

    @contextmanager
    def writing(self, stream: str) -> Iterator[Keeper]:
        """Be the stream's only writer. An error takes the stream back to its last checkpoint."""
        folder = self.folder(stream)
        with self._lock(folder), folder.locked():
            try:
                yield self._current(stream, folder)
            except BaseException:
                self._keepers.pop(folder.path, None)
                raise

    def discard(self, stream: str) -> None:
        """Take the stream back to its last checkpoint."""
        self._keepers.pop(self.folder(stream).path, None)

    def delete(self, stream: str) -> None:
        folder = self.folder(stream)
        with self._lock(folder), folder.locked():
            with suppress(StorageError):  # A damaged stream can be deleted too.
                if state := stored_state(folder):
                    refuse_if_held(state)
            self._keepers.pop(folder.path, None)
            erase(folder, StreamState(stream=stream))

    def save(self) -> None:
        for keeper in list(self._keepers.values()):
            if keeper.unsaved and keeper.archive.is_current:
                with self.writing(keeper.state.stream) as current:
                    current.save()

    def _current(self, stream: str, folder: Folder) -> Keeper:
        keeper = self._keepers.get(folder.path)
        if keeper is None or not keeper.archive.is_current:
            keeper = self._keepers[folder.path] = self._open_keeper(stream, folder)
        return keeper

    def _lock(self, folder: Folder) -> threading.RLock:
        return self._locks.setdefault(folder.path, threading.RLock())
