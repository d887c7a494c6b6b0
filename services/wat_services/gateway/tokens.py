"""Tokens: who may do what, to which streams. Only their hashes are stored."""

import hashlib
import re
import secrets
from typing import Literal

from pydantic import BaseModel

from wat_pipeline.errors import InputError, LimitError, NotFoundError
from wat_pipeline.names import stream_name
from wat_pipeline.storage.documents import Document
from wat_pipeline.storage.folder import Folder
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


class _Grants(BaseModel):
    by_hash: dict[str, Grant] = {}


class Tokens:
    def __init__(self, folder: Folder) -> None:
        self._document = Document(folder, _Grants)

    def identify(self, secret: str) -> Grant:
        if (grant := self._document.get().by_hash.get(_hash(secret))) is None:
            raise AuthenticationError("The call needs a valid token: `authorization: Bearer TOKEN`, or WAT_TOKEN.")
        return grant

    def grants(self) -> list[Grant]:
        return sorted(self._document.get().by_hash.values(), key=lambda grant: grant.name)

    def create(self, grant: Grant) -> str:
        if not re.fullmatch(r"[\w.@-]{1,100}", grant.name):
            raise InputError("A token's name needs 1 to 100 letters, digits or any of . @ _ -")
        secret = f"wat_{secrets.token_urlsafe(32)}"

        def add(grants: _Grants) -> None:
            if any(other.name == grant.name for other in grants.by_hash.values()):
                raise ExistsError(f"There is already a token called {grant.name!r}.")
            if len(grants.by_hash) >= MAX_TOKENS:
                raise LimitError(f"There are {MAX_TOKENS:,} tokens, which is the limit. Revoke one first.")
            grants.by_hash[_hash(secret)] = grant

        self._document.change(add)
        return secret

    def revoke(self, name: str) -> None:
        def remove(grants: _Grants) -> None:
            if not (hashes := [key for key, grant in grants.by_hash.items() if grant.name == name]):
                raise NotFoundError(f"There is no token called {name[:100]!r}.")
            del grants.by_hash[hashes[0]]

        self._document.change(remove)


def _hash(secret: str) -> str:
    # A secret has 256 random bits, so it needs no salt and no slow hash.
    return hashlib.sha256(secret.encode()).hexdigest()
