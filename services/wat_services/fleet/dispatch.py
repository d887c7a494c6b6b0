"""The fleet's own records: sealed, addressed to a stream's home, and joined to the current trace."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

from opentelemetry import context
from opentelemetry.trace.propagation.tracecontext import TraceContextTextMapPropagator

from wat_protos.keeper.v1 import keeper_pb2 as wire
from wat_services.broker.records import SEAL, TRACE, Record
from wat_services.fleet.identity import Identity


def trace_carrier() -> dict[str, str]:
    carrier: dict[str, str] = {}
    TraceContextTextMapPropagator().inject(carrier)
    return carrier


@contextmanager
def joining(carrier: Mapping[str, Any]) -> Iterator[None]:
    """Spans within it belong to the sender's trace."""
    token = context.attach(TraceContextTextMapPropagator().extract(carrier))
    try:
        yield
    finally:
        context.detach(token)


def sealed(identity: Identity, record: Record, seal: wire.Seal, home: int) -> Record:
    trace = {TRACE: parent.encode()} if (parent := trace_carrier().get(TRACE)) else {}
    headers = {**trace, **record.headers, SEAL: identity.sign(record.key.decode(), seal)}
    return replace(record, headers=headers, partition=home)


def order(identity: Identity, stream: str, command: wire.Command, home: int) -> Record:
    return sealed(identity, Record(stream.encode()), wire.Seal(command=command), home)
