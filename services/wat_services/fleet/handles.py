"""The fleet's Ray Serve deployments, as those who call them see them."""

import asyncio
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import asynccontextmanager, contextmanager
from dataclasses import dataclass
from typing import Any

from ray.exceptions import RayError, RayTaskError
from ray.serve.exceptions import RayServeException

from wat_pipeline.errors import WatError
from wat_services.statuses import UnavailableError

Handle = Any


@dataclass(frozen=True)
class Handles:
    encoder: Handle
    reasoner: Handle
    retrievers: Sequence[Handle]


@contextmanager
def ray_errors(service: str) -> Iterator[None]:
    """Our own errors come back as themselves, and a replica that is lost or missing as one to try again."""
    try:
        yield
    except RayTaskError as error:
        if isinstance(error.cause, WatError):
            raise error.cause from None
        if not isinstance(error.cause, RayError | RayServeException | asyncio.CancelledError):
            raise
        raise _unavailable(service) from None
    except (RayError, RayServeException, TimeoutError):
        raise _unavailable(service) from None


@asynccontextmanager
async def calling(service: str, response: Any) -> AsyncIterator[None]:
    """The work stops when the caller leaves."""
    try:
        with ray_errors(service):
            yield
    finally:
        response.cancel()


async def result_of(service: str, response: Any, seconds: float) -> Any:
    async with calling(service, response), asyncio.timeout(seconds):
        return await response


def _unavailable(service: str) -> UnavailableError:
    return UnavailableError(f"No {service} answers. Try again soon.")
