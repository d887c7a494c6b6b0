"""How a client reaches Kafka, and what it says when it cannot."""

import logging
import ssl
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from kafka.errors import KafkaError, MessageSizeTooLargeError

from wat_pipeline.errors import InputError, LimitError
from wat_pipeline.settings import Settings
from wat_pipeline.validation import host_and_port
from wat_services.local_server import is_loopback
from wat_services.statuses import UnavailableError

_USUAL_PORT = 9092

logging.getLogger("kafka").setLevel(logging.CRITICAL)  # It reports each retry, some with a record's content.


def client_options(settings: Settings) -> dict[str, Any]:
    """TLS is on unless every broker is on this machine, or the settings say otherwise."""
    brokers = _brokers(settings)
    is_near = all(is_loopback(host_and_port(broker)[0]) for broker in brokers)
    wants_tls = bool(settings.kafka_ca or settings.kafka_cert) or not is_near
    has_tls = wants_tls if settings.kafka_tls is None else settings.kafka_tls
    options: dict[str, Any] = {
        "bootstrap_servers": brokers,
        "client_id": "wat",
        "security_protocol": ("SASL_" if settings.kafka_username else "") + ("SSL" if has_tls else "PLAINTEXT"),
        "bootstrap_timeout_ms": 10_000,
        "reconnect_backoff_max_ms": 2000,
        "metadata_max_age_ms": 5000,  # So that added partitions are soon used.
    }
    if has_tls:
        options["ssl_context"] = _tls(settings)
    if settings.kafka_username:
        if settings.kafka_password is None:
            raise InputError("kafka_username needs kafka_password.")
        options["sasl_mechanism"] = settings.kafka_sasl
        options["sasl_plain_username"] = settings.kafka_username
        options["sasl_plain_password"] = settings.kafka_password.get_secret_value()
    return options


@contextmanager
def kafka_errors(settings: Settings) -> Iterator[None]:
    try:
        yield
    except MessageSizeTooLargeError:
        raise LimitError(f"A record is larger than the topic {settings.kafka_topic} allows.") from None
    except KafkaError as error:
        protocol = client_options(settings)["security_protocol"]
        raise UnavailableError(
            f"Kafka at {settings.kafka} cannot be used ({type(error).__name__}). Check that it runs, that it takes "
            f"{protocol} (see kafka_tls), and that the topic {settings.kafka_topic} exists and may be used."
        ) from None


def _brokers(settings: Settings) -> list[str]:
    given = [broker.strip() for broker in (settings.kafka or "").split(",")]
    brokers = [broker if ":" in broker.rpartition("]")[2] else f"{broker}:{_USUAL_PORT}" for broker in given]
    try:
        for broker in brokers:
            host_and_port(broker)
    except ValueError:
        raise InputError("Name Kafka's brokers with --kafka or the setting kafka, as HOST:PORT,HOST:PORT.") from None
    return brokers


def _tls(settings: Settings) -> ssl.SSLContext:
    try:
        context = ssl.create_default_context(cafile=settings.kafka_ca)
        if settings.kafka_cert:
            context.load_cert_chain(settings.kafka_cert, settings.kafka_key, password="")
    except OSError as error:
        raise InputError(f"kafka_ca, kafka_cert or kafka_key is not a readable PEM file: {error.strerror}.") from None
    return context
