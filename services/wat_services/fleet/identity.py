"""The one key by which a fleet's parts know each other. Whoever can read the bucket is one of them."""

import hmac
from datetime import UTC, datetime

import grpc
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from pydantic import BaseModel, Field

from wat_pipeline.errors import InputError
from wat_protos.keeper.v1 import keeper_pb2 as wire

NAME = "keeper.wat.invalid"
_SIGNATURE_BYTES = 32


class Identity(BaseModel):
    key: str = Field("", repr=False)
    certificate: str = ""

    def establish(self) -> None:
        if self.key:
            return
        key, name = ec.generate_private_key(ec.SECP256R1()), x509.Name.from_rfc4514_string(f"CN={NAME}")
        lifetime = datetime(2020, 1, 1, tzinfo=UTC), datetime(9999, 1, 1, tzinfo=UTC)
        certificate = (
            x509.CertificateBuilder(name, name, key.public_key(), x509.random_serial_number(), *lifetime)
            .add_extension(x509.SubjectAlternativeName([x509.DNSName(NAME)]), critical=False)
            .sign(key, hashes.SHA256())
        )
        pem = serialization.Encoding.PEM
        self.key = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode()
        self.certificate = certificate.public_bytes(pem).decode()

    def server_credentials(self) -> grpc.ServerCredentials:
        key, certificate = self.key.encode(), self.certificate.encode()
        return grpc.ssl_server_credentials([(key, certificate)], certificate, require_client_auth=True)

    def client_credentials(self) -> grpc.ChannelCredentials:
        return grpc.ssl_channel_credentials(self.certificate.encode(), self.key.encode(), self.certificate.encode())

    def sign(self, stream: str, seal: wire.Seal) -> bytes:
        """Anyone who may publish could otherwise order a stream to be erased."""
        content = seal.SerializeToString()
        return self._signature(stream, content) + content

    def verify(self, stream: str, signed: bytes) -> wire.Seal:
        signature, content = signed[:_SIGNATURE_BYTES], signed[_SIGNATURE_BYTES:]
        if not hmac.compare_digest(signature, self._signature(stream, content)):
            raise InputError("The record's seal is not this fleet's.")
        return wire.Seal.FromString(content)

    def _signature(self, stream: str, content: bytes) -> bytes:
        return hmac.digest(self.key.encode(), stream.encode() + b"\0" + content, "sha256")
