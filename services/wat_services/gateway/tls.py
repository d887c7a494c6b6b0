"""When the gateway may listen in plain text, and its certificate when it may not."""

import ssl

import grpc

from wat_pipeline.errors import InputError
from wat_pipeline.settings import Settings
from wat_pipeline.validation import host_and_port
from wat_services.local_server import is_loopback


def credentials_for(settings: Settings) -> grpc.ServerCredentials | None:
    """None for plain text, which needs loopback or a proxy."""
    if settings.tls_cert or settings.tls_key:
        if not (settings.tls_cert and settings.tls_key):
            raise InputError("TLS needs both tls_cert and tls_key.")
        try:
            ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER).load_cert_chain(settings.tls_cert, settings.tls_key, password="")
        except OSError as error:
            raise InputError(
                f"{settings.tls_cert} and {settings.tls_key} are not a PEM certificate and its key: {error.strerror}."
            ) from None
        return grpc.ssl_server_credentials([(settings.tls_key.read_bytes(), settings.tls_cert.read_bytes())])
    if not is_loopback(host_and_port(settings.listen)[0]) and not settings.behind_tls_proxy:
        raise InputError(
            f"Listening on {settings.listen} would send tokens and frames over the network in the clear. "
            "Set tls_cert and tls_key, or behind_tls_proxy if a proxy provides TLS."
        )
    return None
