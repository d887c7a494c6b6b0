"""StreamingBench (Lin et al., 2024): real-time, sequential and proactive questions. Omni-source ones run deaf."""

import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path, PurePosixPath
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, Discriminator, Tag

from wat_pipeline.thinking.question import LETTERS
from wat_pipeline.times import format_time
from wat_training.evaluation.benchmarks.fields import Lettered, Text, VideoName
from wat_training.evaluation.queries import Choice, Query, Reply, Standing
from wat_training.evaluation.scoring import BASE_MODEL, WAT, Figure, Scoring
from wat_training.records import read_records

_GROUPS = {
    "Sequential Question Answering": "sequential",
    "Proactive Output": "proactive",
    "Anomaly Context Understanding": "omni-source",
    "Emotion Recognition": "omni-source",
    "Misleading Context Understanding": "omni-source",
    "Multimodal Alignment": "omni-source",
    "Scene Understanding": "omni-source",
    "Source Discrimination": "omni-source",
}
_PATIENCE_S, _TOLERANCE_S = 4, 2


def _seconds(stamp: object) -> int:
    """As the official code reads it, which takes the mistyped 00:12450 for 12,450 s."""
    if not re.fullmatch(r"\d{1,5}(:\d{1,5}){1,2}", str(stamp)):
        raise ValueError("give a time as H:MM:SS")
    return sum(int(part) * 60**place for place, part in enumerate(reversed(str(stamp).split(":"))))


_Stamp = Annotated[int, BeforeValidator(_seconds)]


class _Question(BaseModel):
    task_type: Text
    question: Text
    time_stamp: _Stamp


class _Choice(_Question, Lettered):
    pass


class _Proactive(_Question):
    ground_truth_time_stamp: _Stamp
    ground_truth_output: Text


def _kind(question: object) -> str:
    return "proactive" if isinstance(question, dict) and "ground_truth_output" in question else "choice"


class _Entry(BaseModel):
    """Its `captions` describe the video, so they are never read."""

    video_path: VideoName
    questions: list[
        Annotated[Annotated[_Choice, Tag("choice")] | Annotated[_Proactive, Tag("proactive")], Discriminator(_kind)]
    ]


_Entries = Annotated[list[_Entry], BeforeValidator(lambda row: row if isinstance(row, list) else [row])]


def read(path: Path) -> Iterator[Query]:
    sequences = defaultdict[str, list[_Choice]](list)
    for entry in (entry for entries in read_records(path, _Entries) for entry in entries):
        video = PurePosixPath(entry.video_path).name
        as_unpacked = f"{'_'.join(video.split('_')[:2])}/video.mp4"
        for asked in entry.questions:
            common: dict[str, Any] = {
                "video": video,
                "places": (video, entry.video_path, as_unpacked),
                "group": _GROUPS.get(asked.task_type, "real-time"),
                "task": asked.task_type,
                "text": asked.question,
                "at": asked.time_stamp,
            }
            if isinstance(asked, _Proactive):
                due, output = asked.ground_truth_time_stamp, asked.ground_truth_output
                yield Standing(**common, truth=output, due=due, patience_s=_PATIENCE_S, tolerance_s=_TOLERANCE_S)
                continue
            earlier = [other for other in sequences[video] if other.time_stamp <= asked.time_stamp]
            yield Choice(**common, truth=asked.answer, options=tuple(asked.options), history=_history(earlier))
            if common["group"] == "sequential":
                sequences[video].append(asked)


def _history(earlier: list[_Choice]) -> str:
    """With the true answers, as the protocol has it."""
    lines = [
        f"{number}. At {format_time(asked.time_stamp)}: {asked.question} {asked.options[LETTERS.index(asked.answer)]}\n"
        for number, asked in enumerate(earlier, 1)
    ]
    return f"These were asked and answered before.\n{''.join(lines)}The new question is: " if lines else ""


def _official(query: Query, reply: Reply) -> bool | None:
    if reply.text is None:
        return None
    if isinstance(query, Standing):
        return query.is_in_time(reply) and query.truth in reply.text
    return reply.text[:1] == query.truth


def _figure(group: str, questions: int, published: dict[str, float]) -> Figure:
    return Figure(group, lambda query: query.group == group, questions=questions, published=published)


SCORING = Scoring(
    _official,
    [
        _figure("real-time", 2500, {WAT: 77.7, BASE_MODEL: 73.7}),
        _figure("sequential", 250, {}),
        _figure("proactive", 250, {}),
        _figure("omni-source", 1500, {}),
    ],
)
