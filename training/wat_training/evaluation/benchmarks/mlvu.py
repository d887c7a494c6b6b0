"""MLVU (Zhou et al., 2024), the multiple-choice dev set. Questions come at the end of the video."""

from collections.abc import Iterator
from pathlib import Path

from pydantic import BaseModel, field_validator

from wat_pipeline.thinking.question import LETTERS
from wat_training.evaluation.benchmarks.fields import Options, VideoName
from wat_training.evaluation.queries import Choice, Query, Reply
from wat_training.evaluation.scoring import BASE_MODEL, WAT, Figure, Scoring, mean_of_tasks
from wat_training.records import read_records

_FOLDERS = {
    "plotQA": "1_plotQA",
    "findNeedle": "2_needle",
    "ego": "3_ego",
    "count": "4_count",
    "order": "5_order",
    "anomaly_reco": "6_anomaly_reco",
    "topic_reasoning": "7_topic_reasoning",
}


class _Row(BaseModel):
    video: VideoName
    question: str
    candidates: Options
    answer: str
    question_type: str

    @field_validator("question_type")
    @classmethod
    def _check(cls, task: str) -> str:
        if task not in _FOLDERS:
            raise ValueError(f"give one of {', '.join(_FOLDERS)}")
        return task


def read(path: Path) -> Iterator[Query]:
    for row in read_records(path, _Row):
        numbered = _FOLDERS[row.question_type]
        folders = dict.fromkeys((numbered[2:], numbered, row.question_type))
        # Officially the last of equal candidates is the answer, and a question with none cannot be got right.
        truth = dict(zip(row.candidates, LETTERS, strict=False)).get(row.answer, "")
        yield Choice(
            video=f"{numbered[2:]}/{row.video}",
            places=tuple(f"{top}{folder}/{row.video}" for top in ("video/", "") for folder in folders),
            task=row.question_type,
            text=row.question.strip() or "Which fits the video?",  # One row is blank, and still counts.
            options=tuple(row.candidates),
            truth=truth,
        )


def _official(query: Query, reply: Reply) -> bool:
    before, bracket, _ = (reply.text or "").partition(")")
    return bool(query.truth) and (before[-1:] if bracket else before) == query.truth


SCORING = Scoring(_official, [Figure("M-Avg", lambda query: True, mean_of_tasks, 2175, {WAT: 63.9, BASE_MODEL: 66.9})])
