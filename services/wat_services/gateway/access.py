"""TokenService."""

import asyncio

from wat_pipeline.errors import InputError, LimitError
from wat_pipeline.names import stream_name
from wat_protos.v1 import wat_pb2 as pb
from wat_services.gateway.rpc import Routes
from wat_services.gateway.site import Site
from wat_services.gateway.tokens import Grant, Role
from wat_services.statuses import AccessError

_ROLES: dict[int, Role] = {pb.ROLE_ASK: "ask", pb.ROLE_PUBLISH: "publish", pb.ROLE_ADMIN: "admin"}


async def create_token(site: Site, grant: Grant, request: pb.CreateTokenRequest) -> pb.CreateTokenResponse:
    _require_whole_site(grant)
    token = request.token
    if token.role not in _ROLES:
        raise InputError("A token needs a role: ask, publish or admin.")
    if len(token.streams) > site.settings.max_streams:
        raise LimitError(f"A token names at most {site.settings.max_streams} streams, which is max_streams.")
    new = Grant(name=token.name, role=_ROLES[token.role], streams=frozenset(map(stream_name, token.streams)))
    return pb.CreateTokenResponse(secret=await asyncio.to_thread(site.tokens.create, new))


async def list_tokens(site: Site, grant: Grant, request: pb.ListTokensRequest) -> pb.ListTokensResponse:
    _require_whole_site(grant)
    return pb.ListTokensResponse(
        tokens=[
            pb.Token(name=each.name, role=pb.Role.Value(f"ROLE_{each.role.upper()}"), streams=sorted(each.streams))
            for each in site.tokens.grants()
        ]
    )


async def revoke_token(site: Site, grant: Grant, request: pb.RevokeTokenRequest) -> pb.RevokeTokenResponse:
    _require_whole_site(grant)
    await asyncio.to_thread(site.tokens.revoke, request.name)
    return pb.RevokeTokenResponse()


def _require_whole_site(grant: Grant) -> None:
    if grant.streams:
        raise AccessError(f"The token {grant.name!r} is limited to some streams, so it cannot manage tokens.")


ROUTES: Routes = {
    "CreateToken": ("admin", create_token),
    "ListTokens": ("admin", list_tokens),
    "RevokeToken": ("admin", revoke_token),
}
