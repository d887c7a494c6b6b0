"""Tells a user who lacks an optional dependency how to get it."""

from collections.abc import Iterator
from contextlib import contextmanager

from wat_pipeline.errors import InputError


@contextmanager
def needing(extra: str) -> Iterator[None]:
    """Put it around the imports."""
    try:
        yield
    except ModuleNotFoundError as error:
        raise InputError(f"This needs {error.name}. Install WAT with its extra: pip install '.[{extra}]'") from None
