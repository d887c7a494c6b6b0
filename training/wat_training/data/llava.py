"""Reads LLaVA-Video-178K: clips of up to three minutes, each with questions that are asked at its end."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel, Field, field_validator

from wat_pipeline.errors import InputError
from wat_pipeline.thinking.question import LETTERS
from wat_training.data.pool import Pool
from wat_training.records import read_records

_PARTS = {"0_30_s": "short", "30_60_s": "short", "1_2_m": "medium", "2_3_m": "medium"}
_FILE = re.compile(r"[^.].*_(cap|oe|mc)_.*\.jsonl?(\.gz)?")
_PLACEHOLDER = re.compile(r"<(image|video)>")
_OPTION = re.compile(r"^([A-Z])\.\s+(.+)$", re.MULTILINE)


class _Turn(BaseModel):
    speaker: Literal["human", "gpt"] = Field(alias="from")
    value: str


class _Row(BaseModel):
    video: str = Field(min_length=1)
    data_source: str
    conversations: list[_Turn] = Field(min_length=2)

    @field_validator("conversations")
    @classmethod
    def _alternate(cls, turns: list[_Turn]) -> list[_Turn]:
        if [turn.speaker for turn in turns] != ["human", "gpt"] * (len(turns) // 2):
            raise ValueError("human and gpt must take turns, and gpt must come last")
        return turns


def read_llava(pool: Pool, annotations: Path, videos: Path | None) -> Iterator[None]:
    """Yields once a row. Without `videos`, each folder's archives were unpacked beside its annotations."""
    for path in _files(annotations):
        for row in read_records(path, _Row):
            video = str((videos or path.parent).absolute() / row.video)
            part = next((part for length, part in _PARTS.items() if row.data_source.startswith(length)), None)
            for asked, reply in zip(row.conversations[::2], row.conversations[1::2], strict=True):
                if part is None:
                    pool.drop("not in a length that the mix takes", video, row.data_source)
                else:
                    pool.add(part, video=video, labelled_by="LLaVA-Video-178K", **_exchange(asked.value, reply.value))
            yield


def without_placeholder(question: str) -> str:
    return _PLACEHOLDER.sub("", question).strip()


def _files(annotations: Path) -> list[Path]:
    if not annotations.is_dir():
        return [annotations]
    found = sorted(path for depth in ("*", "*/*") for path in annotations.glob(depth) if _FILE.fullmatch(path.name))
    if not found:
        raise InputError(f"{annotations} has no files named *_cap_*, *_oe_* or *_mc_*.")
    return found


def _exchange(asked: str, reply: str) -> dict[str, Any]:
    """Options are taken out of the text, so that the question is put as WAT puts it when it serves."""
    question, reply = without_placeholder(asked), reply.strip()
    lines = list(_OPTION.finditer(question))
    options = {line[1]: line[2].strip() for line in lines}
    letter = reply.partition(".")[0]
    if len(lines) > 1 and "".join(options) == LETTERS[: len(lines)] and letter in options:
        stem = question[: lines[0].start()].strip()
        return {"question": stem, "options": list(options.values()), "answer": options[letter]}
    return {"question": question, "answer": reply}
