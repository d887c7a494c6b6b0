"""The one reader of annotation files, in flat memory: a JSON list or JSON Lines, gzipped or not, or Parquet."""

import gzip
import json
import zlib
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any, TextIO, TypeVar

import ijson
from pydantic import TypeAdapter, ValidationError

from wat_pipeline.errors import InputError

Record = TypeVar("Record")

_PIECE = 65_536  # Characters. A whole list may be on one line.


def read_records(path: Path, shape: type[Record], *, under: str | None = None) -> Iterator[Record]:
    """The file's rows, validated by pydantic. With `under`, the file is an object that holds the list at that key."""
    adapter = TypeAdapter(shape)
    for place, row in _parquet_rows(path) if path.suffix.lower() == ".parquet" else _json_rows(path, under):
        yield _check(row, adapter, f"{path}, {place}")


def _check(row: object, adapter: TypeAdapter[Record], place: str) -> Record:
    try:
        return adapter.validate_python(row)
    except ValidationError as error:
        problem = error.errors()[0]
        field = f", field {'.'.join(map(str, problem['loc']))}" if problem["loc"] else ""
        raise InputError(f"{place}{field}: {problem['msg'].removeprefix('Value error, ').rstrip('.')}.") from None


def _parquet_rows(path: Path) -> Iterator[tuple[str, Any]]:
    from pyarrow import ArrowException, parquet  # Slow to import, and seldom needed.

    try:
        with path.open("rb") as file:
            rows = (row for batch in parquet.ParquetFile(file).iter_batches() for row in batch.to_pylist())
            yield from ((f"row {number}", row) for number, row in enumerate(rows, 1))
    except (OSError, ArrowException) as error:
        raise _unreadable(path, error) from None


def _json_rows(path: Path, under: str | None) -> Iterator[tuple[str, Any]]:
    opener = gzip.open if path.suffix.lower() == ".gz" else open
    try:
        with opener(path, "rb") as raw:
            encoding = json.detect_encoding(raw.read(4))
        with opener(path, "rt", encoding=encoding) as text:
            is_list = under or text.read(_PIECE).lstrip().startswith("[")
            text.seek(0)
            yield from _list_items(path, text, under) if is_list else _lines(path, text)
    except UnicodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (OSError, EOFError, zlib.error) as error:
        raise _unreadable(path, error) from None


def _lines(path: Path, text: TextIO) -> Iterator[tuple[str, Any]]:
    for number, line in enumerate(text, 1):
        if line.strip():
            try:
                yield f"line {number}", json.loads(line)
            except (ValueError, RecursionError) as error:
                raise _not_json(path, number, getattr(error, "msg", str(error))) from None


def _list_items(path: Path, text: TextIO, under: str | None) -> Iterator[tuple[str, Any]]:
    """The parser knows no line numbers, so it is fed a line at a time."""
    finished = ijson.sendable_list()
    parser = ijson.items_coro(finished, f"{under}.item" if under else "item", use_float=True)
    line, count = 1, 0
    try:
        for piece in iter(partial(text.readline, _PIECE), ""):
            parser.send(piece.encode())
            for row in finished:
                count += 1
                yield f"row {count} (which ends on line {line})", row
            finished.clear()
            line += piece.endswith("\n")
        parser.close()
    except ijson.JSONError as error:
        raise _not_json(path, line, str(error).splitlines()[0]) from None


def _not_json(path: Path, line: int, reason: str) -> InputError:
    return InputError(f"{path}, line {line}: this is not valid JSON ({reason.rstrip('.')}).")


def _unreadable(path: Path, error: Exception) -> InputError:
    return InputError(f"{path} cannot be read: {getattr(error, 'strerror', None) or str(error).rstrip('.')}.")
