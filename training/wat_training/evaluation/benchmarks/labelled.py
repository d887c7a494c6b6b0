"""A folder of labelled clips, played as one stream."""

import hashlib
import math
from collections.abc import Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import Any, NoReturn

from wat_pipeline.errors import InputError
from wat_pipeline.sources.pictures import Sample, Unreadable, still_sample
from wat_pipeline.thinking.question import LETTERS
from wat_training.clips import Clip, read_labels, with_frames
from wat_training.evaluation.digests import digest
from wat_training.evaluation.queries import Choice, Kept, Query, Search
from wat_training.evaluation.scoring import Figure, Scoring, strict
from wat_training.evaluation.shots import Shot, one_stream
from wat_training.evaluation.sittings import Sitting

HELD_OUT = "held out"


def sittings(folder: Path, length: int) -> list[Sitting]:
    """One for the stream, padded to `length` frames, and one for each clip that cannot be played, to say so."""
    clips, broken = [], []
    for clip in read_labels(folder):
        try:
            clips.append(with_frames(clip))
        except InputError as error:
            broken.append(Sitting([*questions(clip, []), *_events(clip, [])], "", partial(_refuse, str(error))))
    if not clips:
        return broken
    shots = one_stream(clips, length)
    jpegs = [shot.jpeg for shot in shots]
    queries = [query for clip in clips for query in (*questions(clip, shots), *_events(clip, shots))]
    return [Sitting(queries, digest([hashlib.sha256(jpeg).digest() for jpeg in jpegs]), partial(_play, jpegs)), *broken]


def questions(clip: Clip, shots: Sequence[Shot]) -> Iterator[Choice]:
    """Those about now come at their moment in the stream, and all others at its end."""
    own = [at for at, shot in enumerate(shots) if shot.clip is clip]
    for asked in clip.questions:
        at = math.inf
        if own and asked.kind == "now" and asked.ask_at is not None:
            at = max((at for at in own if shots[at].second <= asked.ask_at), default=own[0])
        options, truth = tuple(asked.options), LETTERS[asked.answer]
        yield Choice(**_about(clip), task=asked.kind, text=asked.question, options=options, truth=truth, at=at)


def _events(clip: Clip, shots: Sequence[Shot]) -> Iterator[Query]:
    for event in clip.events:
        showing = tuple(at for at, shot in enumerate(shots) if shot.shows(clip, event))
        yield Search(**_about(clip), task="search", text=event.text, showing=showing)
        yield Kept(**_about(clip), task="kept", text=event.text, showing=showing)


def _about(clip: Clip) -> dict[str, Any]:
    return {"video": clip.path.name, "group": HELD_OUT if clip.held_out else "tuning"}


def _play(jpegs: Sequence[bytes]) -> Iterator[Sample | Unreadable]:
    return (still_sample("clips", jpeg, second) for second, jpeg in enumerate(jpegs))


def _refuse(reason: str) -> NoReturn:
    raise InputError(reason)


def _figures(task: str) -> list[Figure]:
    return [
        Figure(task, lambda query: query.task == task),
        Figure(f"{task}, {HELD_OUT}", lambda query: query.task == task and query.group == HELD_OUT),
    ]


SCORING = Scoring(strict, [figure for task in ("past", "now", "absent", "kept", "search") for figure in _figures(task)])
