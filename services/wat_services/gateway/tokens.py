"""Tokens: who may do what, to which streams. Only their hashes are stored."""

import hashlib
import re
import secrets
from contextlib import suppress
from typing import Literal

from pydantic import BaseModel

from wat_pipeline.errors import InputError, LimitError, NotFoundError
from wat_pipeline.names import stream_name
from wat_pipeline.storage.documents import Document
from wat_services.statuses import AccessError, AuthenticationError, ExistsError

Role = Literal["ask", "publish", "admin"]

MAX_TOKENS = 10_000


class Grant(BaseModel, frozen=True):
    name: str
    role: Role
    streams: frozenset[str] = frozenset()
    """Empty for all."""

    def covers(self, stream: str) -> bool:
        return not self.streams or stream in self.streams

    def stream(self, name: str) -> str:
        """The name in its standard form. A refusal does not tell whether the stream exists."""
        if not self.covers(name := stream_name(name)):
            raise AccessError(f"The token {self.name!r} has no access to the stream {name!r}.")
        return name


class Grants(BaseModel):
    by_hash: dict[str, Grant] = {}


class Tokens:
    def __init__(self, document: Document[Grants]) -> None:
        self._document = document

    def identify(self, secret: str) -> Grant:
        if (grant := self._document.get().by_hash.get(_hash(secret))) is None:
            raise AuthenticationError("The call needs a valid token: `authorization: Bearer TOKEN`, or WAT_TOKEN.")
        return grant

    def grants(self) -> list[Grant]:
        return sorted(self._document.get().by_hash.values(), key=lambda grant: grant.name)

    def assure(self, name: str, secret: str | None) -> str:
        """An admin's secret: this one if it is valid, or else a new one, which replaces any token of that name."""
        with suppress(AuthenticationError):
            self.identify(secret or "")
            return str(secret)
        return self.install(name, _new_secret())

    def install(self, name: str, secret: str) -> str:
        """Make this the secret of the admin with that name."""

        def replace(grants: Grants) -> None:
            grants.by_hash = {key: grant for key, grant in grants.by_hash.items() if grant.name != name}
            grants.by_hash[_hash(secret)] = Grant(name=name, role="admin")

        self._document.change(replace)
        return secret

    def create(self, grant: Grant) -> str:
        if not re.fullmatch(r"[\w.@-]{1,100}", grant.name):
            raise InputError("A token's name needs 1 to 100 letters, digits or any of . @ _ -")
        secret = _new_secret()

        def add(grants: Grants) -> None:
            if any(other.name == grant.name for other in grants.by_hash.values()):
                raise ExistsError(f"There is already a token called {grant.name!r}.")
            if len(grants.by_hash) >= MAX_TOKENS:
                raise LimitError(f"There are {MAX_TOKENS:,} tokens, which is the limit. Revoke one first.")
            grants.by_hash[_hash(secret)] = grant

        self._document.change(add)
        return secret

    def revoke(self, name: str) -> None:
        def remove(grants: Grants) -> None:
            if not (hashes := [key for key, grant in grants.by_hash.items() if grant.name == name]):
                raise NotFoundError(f"There is no token called {name[:100]!r}.")
            del grants.by_hash[hashes[0]]

        self._document.change(remove)


def _new_secret() -> str:
    return f"wat_{secrets.token_urlsafe(32)}"


def _hash(secret: str) -> str:
    # A secret has 256 random bits, so it needs no salt and no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()
