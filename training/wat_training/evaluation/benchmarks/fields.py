"""The kinds of value that annotation files share."""

import re
from pathlib import PureWindowsPath
from typing import Annotated, Self

from pydantic import AfterValidator, BaseModel, Field, StringConstraints, model_validator

from wat_pipeline.thinking.question import LETTERS

_LETTER = re.compile(r"^[A-Z]\.\s*")


def inside_the_folder(name: str) -> str:
    path = PureWindowsPath(name)  # Which knows both kinds of slash.
    if not path.name or path.anchor or ".." in path.parts or "\0" in name:
        raise ValueError("the video must be a path inside the folder of videos")
    return name


def _without_letters(options: list[str]) -> list[str]:
    """In a lettered list, a string with no letter continues the option before it."""
    if (
        not _LETTER.match(options[0]) or sum(bool(_LETTER.match(option)) for option in options) < 2
    ):  # One is an initial.
        return options
    joined: list[str] = []
    for option in options:
        joined.append(_LETTER.sub("", option) if _LETTER.match(option) else f"{joined.pop()} {option}".strip())
    return joined


Text = Annotated[str, StringConstraints(strip_whitespace=True, min_length=1)]
VideoName = Annotated[str, AfterValidator(inside_the_folder)]
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Options = Annotated[list[str], Field(min_length=2, max_length=len(LETTERS))]


class Lettered(BaseModel):
    """Options such as "A. A dog", and the letter of the right one."""

    options: Annotated[Options, AfterValidator(_without_letters)]
    answer: str

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.answer not in list(letters := LETTERS[: len(self.options)]):
            raise ValueError(f"answer must be a letter from A to {letters[-1]}")
        return self
