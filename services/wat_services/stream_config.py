"""What an admin says about a stream, as it is validated, stored and sent."""

import re
from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Annotated, Any
from urllib.parse import quote, urlsplit
from zoneinfo import ZoneInfo

from pydantic import AfterValidator, BaseModel, ConfigDict, Field

from wat_pipeline.names import stream_name
from wat_pipeline.validation import DiskBudget, Duration
from wat_protos.v1 import wat_pb2 as pb

_PLACEHOLDER = re.compile(r"\{(stream|unix|unix_ms|iso)\}")


def _recorder_url(template: str) -> str:
    parts = urlsplit(_PLACEHOLDER.sub("0", template))
    if template and (parts.scheme not in ("http", "https", "rtsp", "rtsps") or re.search("[{}]", parts.geturl())):
        raise ValueError("give an http or rtsp URL, with any of {stream}, {unix}, {unix_ms} and {iso}")
    if "@" in parts.netloc:
        raise ValueError("it must hold no password, because everyone who asks gets it")
    return template


_Text = Annotated[str, Field(max_length=2000, repr=False)]
_Label = Annotated[str, Field(min_length=1, max_length=100)]


class StreamConfig(BaseModel):
    """The fields of wat.v1.StreamSettings."""

    model_config = ConfigDict(frozen=True, extra="forbid", coerce_numbers_to_str=True)

    name: Annotated[str, AfterValidator(stream_name), Field(repr=False)]
    source: _Text = ""
    username: _Text = ""
    password: _Text = ""
    insecure_tls: bool = False
    labels: Annotated[dict[_Label, _Label], Field(max_length=20)] = {}
    time_zone: ZoneInfo | None = None
    disk_budget: Annotated[DiskBudget, Field(lt=2**63)] | None = None
    max_age: Duration | None = None
    recorder_url: Annotated[_Text, AfterValidator(_recorder_url)] = ""

    def has_labels(self, wanted: Mapping[str, str]) -> bool:
        return all(self.labels.get(key) == value for key, value in wanted.items())

    def recorder_link(self, time: float, zone: tzinfo) -> str:
        iso = datetime.fromtimestamp(int(time), zone).isoformat()
        values = {"stream": self.name, "unix": int(time), "unix_ms": round(time * 1000), "iso": iso}
        return _PLACEHOLDER.sub(lambda match: quote(str(values[match[1]]), safe=""), self.recorder_url)

    def as_message(self) -> pb.StreamSettings:
        """Secrets included."""
        return pb.StreamSettings(**self.model_dump(mode="json", exclude={"max_age"}), max_age=self.max_age)


def fields_of(message: pb.StreamSettings) -> dict[str, Any]:
    """The fields that are set, as a user would type them."""
    fields = {field.name: value for field, value in message.ListFields()}
    if "max_age" in fields:
        fields["max_age"] = f"{message.max_age:f}s"
    return fields | ({"labels": dict(message.labels)} if message.labels else {})
