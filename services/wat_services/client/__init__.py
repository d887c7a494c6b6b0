"""A typed client for a WAT server, blocking or asyncio. It does not import torch."""

from wat_services.client.calls import Answer
from wat_services.client.clients import AsyncClient, Client
from wat_services.statuses import AccessError, AuthenticationError, DeadlineError, ExistsError, UnavailableError

__all__ = [
    "AccessError",
    "Answer",
    "AsyncClient",
    "AuthenticationError",
    "Client",
    "DeadlineError",
    "ExistsError",
    "UnavailableError",
]
