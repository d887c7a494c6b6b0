"""Failures that a user can act on. Each message is one line that names the cause."""


class WatError(Exception):
    """The base of every error that WAT raises on purpose."""


class InputError(WatError, ValueError):
    """A file, picture, question or setting cannot be used."""


class NotFoundError(WatError, LookupError):
    """Memory holds no such stream, or nothing of it in the times asked about."""


class ModelError(WatError):
    """A model cannot be fetched, loaded or reached."""


class StorageError(WatError):
    """Stored memory cannot be read or written."""


class LimitError(WatError):
    """A stated limit has been reached. Waiting, or freeing something, may help."""


class ConflictError(WatError):
    """The request is sound, but the present state forbids it."""
