"""Turns replies into tables, and saves them."""

import json
import math
from collections import Counter
from collections.abc import Sequence
from pathlib import Path

from wat_training.evaluation.plots import plot
from wat_training.evaluation.runs import Run
from wat_training.evaluation.scoring import BASE_MODEL, WAT, Answered, Scoring, grouped, pooled, strict
from wat_training.report import Report, Row

SCORES, UNANSWERED = "Scores", "Not answered"

_LAST_FRAME_S = 2  # How far before a question the newest frame may lie while the video is still playing.


def score_tables(scoring: Scoring, answers: Sequence[Answered]) -> dict[str, list[Row]]:
    scores: list[Row] = []
    for figure, part in scoring.covered(answers):
        row: Row = {
            "figure": figure.name,
            "official": figure.average(part, scoring.official),
            "strict": figure.average(part, strict),
            **_counts(part),
        }
        scores.append(
            row | ({"in the whole benchmark": figure.questions, **figure.published} if figure.questions else {})
        )
    tasks: list[Row] = [
        {
            **({"group": group} if group else {}),
            "task": task,
            "official": pooled(part, scoring.official),
            "strict": pooled(part, strict),
            **_counts(part),
        }
        for (group, task), part in sorted(grouped(answers, lambda answer: (answer[0].group, answer[0].task)).items())
    ]
    return {SCORES: scores, "Tasks": tasks}


def run_report(scoring: Scoring, run: Run) -> Report:
    answers = run.answers
    replied = [(query, reply) for query, reply in answers if reply.text is not None]
    watching: Row = {
        "videos": len({query.video for query, _ in answers}),
        "damaged frames": sum(done.damaged_frames for done in run.transcripts.values()),
        "evictions": run.evictions,
        "questions after an eviction": sum(reply.evictions > 0 for _, reply in replied),
        "questions past their video's end": sum(r.watched_s + _LAST_FRAME_S < q.at < math.inf for q, r in replied),
    }
    return Report(run.setup, {**score_tables(scoring, answers), "Watching": [watching], **unanswered(answers)})


def unanswered(answers: Sequence[Answered]) -> dict[str, list[Row]]:
    """A table of every video that has questions without a reply, if any has."""
    problems = Counter((query.video, reply.problem) for query, reply in answers if reply.problem)
    rows: list[Row] = [{"video": video, "questions": count, "why": why} for (video, why), count in problems.items()]
    return {UNANSWERED: rows} if rows else {}


def save_scores(report: Report, answers: Sequence[Answered], stem: Path) -> None:
    save_report(report, stem)
    plot(report.tables[SCORES], "figure", ["official", "strict", WAT, BASE_MODEL], stem.with_suffix(".png"))
    with stem.with_suffix(".jsonl").open("w") as file:
        for query, reply in answers:
            asked = {"video": query.video, "task": query.task, "question": query.text, "truth": query.truth}
            at = query.at if query.at < math.inf else None
            print(json.dumps({**asked, "at": at, "right": strict(query, reply), **reply.model_dump()}), file=file)


def save_report(report: Report, stem: Path) -> None:
    stem.parent.mkdir(parents=True, exist_ok=True)
    stem.with_suffix(".json").write_text(json.dumps(report.as_json(), indent=2) + "\n")
    stem.with_suffix(".md").write_text(report.as_markdown() + "\n", encoding="utf-8")


def _counts(answers: Sequence[Answered]) -> Row:
    return {"answered": sum(reply.text is not None for _, reply in answers), "asked": len(answers)}
