"""WAT watches streams into a bounded memory, and thinks only when asked."""

from typing import TYPE_CHECKING

from wat_pipeline.errors import ConflictError, InputError, LimitError, ModelError, NotFoundError, StorageError, WatError
from wat_pipeline.results import Answer, Frame, Hit, Watched

if TYPE_CHECKING:
    from wat_pipeline.watcher import Watcher

__all__ = [
    "Answer",
    "ConflictError",
    "Frame",
    "Hit",
    "InputError",
    "LimitError",
    "ModelError",
    "NotFoundError",
    "StorageError",
    "WatError",
    "Watched",
    "Watcher",
]


def __getattr__(name: str) -> object:
    """Import torch only for those who use the engine."""
    if name != "Watcher":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from wat_pipeline.watcher import Watcher

    return Watcher
