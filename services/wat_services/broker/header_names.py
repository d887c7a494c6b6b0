"""A broker takes any bytes as a header's name, but kafka-python cannot read past one that is not UTF-8."""

from typing import Any

from kafka.record.default_records import DefaultRecordBatch

_read_record = DefaultRecordBatch._read_msg


class _Lenient(bytes):
    def __getitem__(self, at: Any) -> Any:
        part = super().__getitem__(at)
        return _Lenient(part) if isinstance(at, slice) else part

    def decode(self, encoding: str = "utf-8", errors: str = "replace") -> str:
        return super().decode(encoding, errors)


def tolerate_any_header_name() -> None:
    """Or one such record would stop its partition for good."""

    def read_record(batch: Any) -> Any:
        try:
            return _read_record(batch)
        except UnicodeDecodeError:
            batch._buffer = _Lenient(batch._buffer)
            return _read_record(batch)

    DefaultRecordBatch._read_msg = read_record
