"""Errors as gRPC status codes, for the gateway, and back again, for the client."""

from grpc import StatusCode

from wat_pipeline.errors import ConflictError, InputError, LimitError, ModelError, NotFoundError, StorageError, WatError

MAX_REQUEST_BYTES = 16 * 2**20
MAX_REQUEST_PICTURES = 1000


class ExistsError(ConflictError):
    """The name is taken."""


class AuthenticationError(WatError):
    """The token is missing, unknown or revoked."""


class AccessError(WatError):
    """The token may not do this."""


class UnavailableError(WatError):
    """The server, or something that it needs, is not working now. The call may be tried again."""


class DeadlineError(WatError, TimeoutError):
    """The call took longer than its deadline."""


_CODES: dict[type[WatError], StatusCode] = {
    InputError: StatusCode.INVALID_ARGUMENT,
    NotFoundError: StatusCode.NOT_FOUND,
    LimitError: StatusCode.RESOURCE_EXHAUSTED,
    ExistsError: StatusCode.ALREADY_EXISTS,
    ConflictError: StatusCode.FAILED_PRECONDITION,
    AuthenticationError: StatusCode.UNAUTHENTICATED,
    AccessError: StatusCode.PERMISSION_DENIED,
    DeadlineError: StatusCode.DEADLINE_EXCEEDED,
    UnavailableError: StatusCode.UNAVAILABLE,
    ModelError: StatusCode.UNAVAILABLE,
    StorageError: StatusCode.UNAVAILABLE,
}


def code_of(error: WatError) -> StatusCode:
    return next((code for kind, code in _CODES.items() if isinstance(error, kind)), StatusCode.INTERNAL)


def error_of(code: StatusCode, message: str) -> WatError:
    if code == StatusCode.DATA_LOSS:
        return StorageError(message)
    return next((kind for kind, its_code in _CODES.items() if its_code == code), WatError)(message)
