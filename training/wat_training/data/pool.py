"""Candidates for a training set, kept on disk so that memory stays flat however many there are."""

import hashlib
import json
import math
import sqlite3
from collections.abc import Collection, Iterator, Mapping
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ValidationError

from wat_pipeline.errors import ConflictError, InputError
from wat_pipeline.sources.files import open_source
from wat_training.data.sources import source_id
from wat_training.examples import SPLITS, Example, split_file

REPORT, DROPPED = "report.json", "dropped.jsonl"

_TABLES = """
CREATE TABLE examples (lot TEXT PRIMARY KEY, part TEXT, source_lot TEXT, video TEXT, line TEXT, split TEXT);
CREATE TABLE dropped (reason TEXT, video TEXT, detail TEXT);
"""


class SetReport(BaseModel):
    seed: int
    examples: dict[str, int]
    sources: dict[str, int]
    parts: dict[str, int]
    shortfall: dict[str, int]
    """By how many examples a part missed its share."""
    dropped: dict[str, int]


@dataclass(frozen=True)
class Plan:
    out: Path
    seed: int = 0
    validation_share: float = 0.1
    excluded: Collection[str] = ()
    """Source ids of evaluation videos."""


class Pool:
    def __init__(self, plan: Plan, database: sqlite3.Connection) -> None:
        self._plan, self._database = plan, database
        database.executescript(_TABLES)

    def lot(self, text: str) -> str:
        """Seeded chance that does not depend on the order in which rows are read."""
        return hashlib.sha256(ascii((self._plan.seed, text)).encode()).hexdigest()[:32]

    def add(self, part: str, **fields: Any) -> None:
        """Offer an example, by its fields."""
        video, source = fields["video"], fields.get("source") or source_id(fields["video"])
        if source in self._plan.excluded:
            return self.drop("evaluation video", video)
        try:
            line = Example(**fields | {"source": source}).model_dump_json(exclude_defaults=True)
        except ValidationError as error:
            return self.drop("unusable text", video, error.errors()[0]["msg"].removeprefix("Value error, "))
        row = (self.lot(line), part, self.lot(source), video, line)
        if not self._database.execute("INSERT OR IGNORE INTO examples VALUES (?, ?, ?, ?, ?, NULL)", row).rowcount:
            self.drop("duplicate", video)
        return None

    def drop(self, reason: str, video: str, detail: str = "") -> None:
        self._database.execute("INSERT INTO dropped VALUES (?, ?, ?)", (reason, video, detail))

    def write(self, quotas: Mapping[str, int]) -> SetReport:
        """Draw each part's quota, or all of a part that has none, then split the draw by source."""
        self._draw(quotas)
        self._write_dropped()
        self._split()
        for split in SPLITS:
            lines = self._database.execute("SELECT line FROM examples WHERE split = ? ORDER BY lot", (split,))
            with split_file(self._plan.out, split).open("w", encoding="utf-8") as file:
                file.writelines(f"{line}\n" for (line,) in lines)
        parts = self._counts("part, COUNT(*) FROM examples WHERE split NOT NULL")
        report = SetReport(
            seed=self._plan.seed,
            examples=self._counts("split, COUNT(*) FROM examples WHERE split NOT NULL"),
            sources=self._counts("split, COUNT(DISTINCT source_lot) FROM examples WHERE split NOT NULL"),
            parts=parts,
            shortfall={part: lack for part, quota in quotas.items() if (lack := quota - parts.get(part, 0))},
            dropped=self._counts("reason, COUNT(*) FROM dropped"),
        )
        (self._plan.out / REPORT).write_text(report.model_dump_json(indent=2), "utf-8")
        return report

    def _draw(self, quotas: Mapping[str, int]) -> None:
        """Only a video that is drawn is opened, and a broken one gives way to the next."""
        room, problem_with = dict(quotas), lru_cache(1024)(_problem_with)
        for lot, part, video in self._database.execute("SELECT lot, part, video FROM examples ORDER BY lot"):
            if room.get(part) == 0:
                self.drop("beyond its part's share", "")
            elif problem := problem_with(self._plan.out / video):
                self.drop("missing or broken video", video, problem)
            else:
                self._database.execute("UPDATE examples SET split = 'train' WHERE lot = ?", (lot,))
                if part in room:
                    room[part] -= 1

    def _split(self) -> None:
        sources = "SELECT DISTINCT source_lot FROM examples WHERE split NOT NULL"
        (count,) = self._database.execute(f"SELECT COUNT(*) FROM ({sources})").fetchone()
        if count < len(SPLITS):
            raise InputError(
                f"The examples come from {count} source video(s), but training and validation each need their own. "
                f"{self._plan.out / DROPPED} lists what was dropped."
            )
        self._database.execute(
            f"UPDATE examples SET split = 'validation' WHERE split NOT NULL "
            f"AND source_lot IN ({sources} ORDER BY source_lot LIMIT ?)",
            (min(max(math.ceil(self._plan.validation_share * count), 1), count - 1),),
        )

    def _write_dropped(self) -> None:
        rows = self._database.execute("SELECT *, COUNT(*) FROM dropped WHERE video != '' GROUP BY 1, 2, 3")
        with (self._plan.out / DROPPED).open("w", encoding="utf-8") as file:
            for row in rows:
                print(json.dumps(dict(zip(("reason", "video", "detail", "examples"), row, strict=True))), file=file)

    def _counts(self, selection: str) -> dict[str, int]:
        return dict(self._database.execute(f"SELECT {selection} GROUP BY 1"))


@contextmanager
def open_pool(plan: Plan) -> Iterator[Pool]:
    if any(split_file(plan.out, split).exists() for split in SPLITS):
        raise ConflictError(f"{plan.out} already holds a training set. Name a new folder.")
    plan.out.mkdir(parents=True, exist_ok=True)
    with closing(sqlite3.connect("")) as database:  # With no name, it is a temporary file.
        yield Pool(plan, database)


def _problem_with(video: Path) -> str | None:
    try:
        open_source(video)
    except InputError as error:
        return str(error)
    return None
