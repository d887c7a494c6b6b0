"""Where a client connects, and how safely."""

import re
from dataclasses import dataclass, field
from typing import Any

import grpc

from wat_pipeline.errors import InputError, WatError
from wat_pipeline.settings import Settings
from wat_pipeline.validation import host_and_port
from wat_services.local_server import ADDRESS, TOKEN, is_loopback, recall
from wat_services.statuses import error_of

_MAX_RESPONSE_BYTES = 128 * 2**20


@dataclass(frozen=True)
class Connection:
    target: str
    credentials: grpc.ChannelCredentials | None
    options: list[tuple[str, Any]]
    metadata: tuple[tuple[str, str], ...] = field(repr=False)

    @classmethod
    def to(cls, settings: Settings) -> "Connection":
        """The named server, or else this machine's. Plain text is for loopback, or for an explicit http://."""
        own = recall(settings.data_dir, ADDRESS)
        scheme, _, target = (settings.server or own or settings.listen).rstrip("/").rpartition("://")
        try:
            is_near = is_loopback(host_and_port(target)[0])
        except ValueError:
            is_near = None
        if is_near is None or scheme not in ("", "http", "https"):
            raise InputError("Give the server as HOST:PORT or https://HOST:PORT.")
        is_own = own is not None and own.endswith(f"://{target}")
        # The owner's token goes to no server but the one that made it.
        token = settings.token.get_secret_value() if settings.token else is_own and recall(settings.data_dir, TOKEN)
        if token and not re.fullmatch(r"[!-~]+", token := token.strip()):
            raise InputError("The token has characters that no token has. Copy it again.")

        credentials = None
        if scheme == "https" or (not scheme and (not is_near or settings.tls_ca)):
            trusted = settings.tls_ca or (settings.tls_cert if is_own else None)
            try:
                credentials = grpc.ssl_channel_credentials(trusted.read_bytes() if trusted else None)
            except OSError as error:
                raise InputError(f"{trusted} cannot be read: {error.strerror}.") from None
        options = [
            ("grpc.max_receive_message_length", _MAX_RESPONSE_BYTES),
            ("grpc.enable_http_proxy", int(not is_near)),
            ("grpc.max_reconnect_backoff_ms", 2000),
        ]
        return cls(target, credentials, options, (("authorization", f"Bearer {token}"),) if token else ())

    def explain(self, error: grpc.RpcError) -> WatError:
        message = error.details() or error.code().name
        if error.code() == grpc.StatusCode.UNAVAILABLE and "failed to connect" in message:
            cause = message.rpartition(": ")[2]
            message = f"No server answers at {self.target} ({cause}). Start one with `wat serve`, or set --server."
        return error_of(error.code(), message)
