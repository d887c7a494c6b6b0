"""The kinds of value that users type, and errors that say in one line what is wrong with them."""

import difflib
import json
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, TypeVar

from pydantic import AfterValidator, BaseModel, BeforeValidator, ByteSize, Field, PlainSerializer, ValidationError

from wat_pipeline.errors import InputError

Model = TypeVar("Model", bound=BaseModel)

_SECONDS = {"s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400, "w": 604_800}
_DURATION = re.compile(r"(\d+(?:\.\d+)?) ?(s|min|m|h|d|w)")


def seconds_in(text: str) -> float | None:
    """The length of 90s, 10m, 12h, 30d or 2w."""
    match = _DURATION.fullmatch(text.strip())
    return float(match[1]) * _SECONDS[match[2]] if match else None


def host_and_port(address: str) -> tuple[str, int]:
    if not (match := re.fullmatch(r"([\w.-]+|\[[\da-fA-F:.]+\]):(\d{1,5})", address)) or int(match[2]) > 65_535:
        raise ValueError("give HOST:PORT, such as 127.0.0.1:7350")
    return match[1].strip("[]"), int(match[2])


def _duration(value: object) -> float:
    # Taking a bare 30 for seconds, when days were meant, would erase a stream.
    if (seconds := seconds_in(str(value))) is None:
        raise ValueError('give a number and a unit, such as "90s", "10m", "12h" or "30d"')
    return seconds


def _rectangle(sides: tuple[float, float, float, float]) -> tuple[float, float, float, float]:
    left, top, right, bottom = sides
    if not (0 <= left < right <= 1 and 0 <= top < bottom <= 1):
        raise ValueError("give [left, top, right, bottom] as fractions of the picture, from 0 to 1")
    return sides


Address = Annotated[str, AfterValidator(lambda address: host_and_port(address) and address)]
DiskBudget = Annotated[ByteSize, Field(ge=10_000_000)]
Duration = Annotated[
    float, Field(ge=1, allow_inf_nan=False), BeforeValidator(_duration), PlainSerializer("{:f}s".format, str)
]
Rectangle = Annotated[tuple[float, float, float, float], AfterValidator(_rectangle)]
UserPath = Annotated[Path, AfterValidator(lambda path: path.expanduser().absolute())]


def validate(model: type[Model], values: Mapping[str, Any], where: str = "") -> Model:
    """Build the model. The value of a field marked repr=False may be secret, and stays out of errors."""
    refuse_unknown(model, values, where)
    try:
        return model(**values)
    except ValidationError as error:
        problem = error.errors()[0]
        name, reason = str(problem["loc"][0]), problem["msg"].removeprefix("Value error, ").rstrip(".")
        is_shown = model.model_fields[name].repr and name in values
        value = f" = {repr(problem['input'])[:80]}" if is_shown else ""
        raise InputError(f"The setting {name}{value}{where} is not valid: {reason}.") from None


def refuse_unknown(model: type[BaseModel], values: Mapping[str, Any], where: str) -> None:
    for name in values:
        if name not in model.model_fields:
            close = difflib.get_close_matches(name.lower(), model.model_fields, n=1)
            hint = f" Did you mean {close[0]}?" if close else ""
            raise InputError(f"There is no setting called {name[:80]!r}{where}.{hint}")


def read_toml(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text(json.detect_encoding(path.read_bytes())))
    except OSError as error:
        raise InputError(f"{path} cannot be read: {error.strerror}.") from None
    except UnicodeDecodeError:
        raise InputError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(f"{path} is not valid TOML: {error}.") from None
