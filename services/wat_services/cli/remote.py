"""What the commands that talk to a server share."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any
from zoneinfo import ZoneInfo

from wat_services.cli.times import moment

if TYPE_CHECKING:
    from google.protobuf.message import Message

    from wat_protos.v1 import wat_pb2 as pb
    from wat_services.client import Client


def connect(server: str | None, data_dir: Path | None, config: Path | None) -> "Client":
    from wat_services.client import Client

    return Client(server, data_dir=data_dir, config=config, timeout_s=None)


def all_streams(client: "Client", labels: Mapping[str, str]) -> Iterator["pb.Stream"]:
    page = client.list_streams(labels)
    yield from page.streams
    while page.next_page_token:
        page = client.list_streams(labels, page_token=page.next_page_token)
        yield from page.streams


def moment_in(client: "Client", stream: str, text: str, *, is_end: bool = False) -> float:
    """Read a time in the stream's own zone."""
    return moment(text, lambda: ZoneInfo(client.get_stream(stream).time_zone), is_end=is_end)


def as_json(message: "Message") -> dict[str, Any]:
    """Like protobuf's own JSON, but with every number a number, and enums as plain words."""
    document: dict[str, Any] = {}
    for field in message.DESCRIPTOR.fields:
        value = getattr(message, field.name)
        if field.has_presence and not message.HasField(field.name):
            value = None
        elif field.enum_type:
            value = field.enum_type.values_by_number[value].name.partition("_")[2].lower()
        elif isinstance(value, Mapping):
            value = dict(value)
        elif field.is_repeated:
            value = [as_json(item) if field.message_type else item for item in value]
        elif field.message_type:
            value = as_json(value)
        if field.name not in ("username", "password", "jpeg"):
            document[field.name] = value
    return document
