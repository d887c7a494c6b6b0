"""`wat data label`: the configured model describes the user's footage, and questions are made of what it says."""

import math
import random
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from pathlib import Path
from typing import Any

from tqdm import tqdm

from wat_pipeline.errors import InputError
from wat_pipeline.results import Frame
from wat_pipeline.sources.files import open_source
from wat_pipeline.sources.pictures import Sample
from wat_pipeline.thinking.question import Question
from wat_pipeline.watcher import Watcher
from wat_training.data.pool import Plan, SetReport, open_pool
from wat_training.data.sources import source_id

_DESCRIBE = Question("Describe in one short sentence who or what is in view, and what is happening.")
_SENTENCE_END = re.compile(r"(?<=[.!?])\s|\n")
_PIECE_FRAMES = 300


@dataclass(frozen=True)
class Scene:
    start: float
    end: float
    description: str


def label(watcher: Watcher, videos: Sequence[Path], streams: Sequence[str], plan: Plan, scene_s: int) -> SetReport:
    if not streams and len({source_id(str(video.absolute())) for video in videos}) < 2:
        raise InputError("Name a stream, or at least two differently named videos: validation needs one of its own.")

    def describe(frames: Sequence[Frame]) -> str:
        text = watcher.thinker.answer(_DESCRIBE, frames, lambda piece: None)[0]
        return _SENTENCE_END.split(text, maxsplit=1)[0]

    with open_pool(plan) as pool:
        pieces = [piece for stream in streams for piece in _copy_stream(watcher, stream, plan.out)]
        for video in tqdm([*(str(v.absolute()) for v in videos), *pieces], "Labelling", disable=None, leave=False):
            if source_id(video) in plan.excluded:
                pool.drop("evaluation video", video)
                continue
            try:
                scenes = _scenes(plan.out / video, scene_s, describe)
            except InputError as error:
                pool.drop("missing or broken video", video, str(error))
                continue
            for fields in questions_about(scenes, random.Random(pool.lot(source_id(video)))):
                pool.add(fields["kind"], video=video, labelled_by="model", **fields)
        return pool.write({})


def questions_about(scenes: Sequence[Scene], chance: random.Random) -> Iterator[dict[str, Any]]:
    """Only a forecast's answer lies after its time, and no evidence does."""

    def ask(kind: str, question: str, answer: Scene, at: Scene, *evidence: Scene) -> dict[str, Any]:
        spans = [(scene.start, scene.end) for scene in evidence]
        return {"kind": kind, "question": question, "answer": answer.description, "ask_at": at.end, "evidence": spans}

    for at, scene in enumerate(scenes):
        yield ask("real-time", "What is happening right now?", scene, scene, scene)
        if later := scenes[at + 1 :]:
            yield ask("forecasting", "Given what is happening now, what will happen next?", later[0], scene, scene)
            question = f'What happened after this was seen: "{scene.description}"'
            yield ask("backward", question, later[0], chance.choice(later[1:] or later), scene, later[0])


def _scenes(video: Path, scene_s: int, describe: Callable[[Sequence[Frame]], str]) -> list[Scene]:
    """The model sees each stretch's first and last frame. Stretches that it describes alike are one scene."""
    scenes: list[Scene] = []
    samples = (sample for sample in open_source(video).samples() if isinstance(sample, Sample))
    for _, group in groupby(samples, lambda sample: sample.time // scene_s):
        stretch = [Frame("", sample.time, sample.time, sample.picture.jpeg()) for sample in group]
        description = describe(list(dict.fromkeys([stretch[0], stretch[-1]])))
        start = scenes.pop().start if scenes and scenes[-1].description == description else stretch[0].time
        scenes.append(Scene(start, stretch[-1].time, description))
    return [scene for scene in scenes if scene.description]


def _copy_stream(watcher: Watcher, stream: str, out: Path) -> Iterator[str]:
    """Memory moves on, so the set gets a copy. Each piece is a source, so that one camera can be split."""
    frames = watcher.frames(stream)
    size = min(_PIECE_FRAMES, math.ceil(len(frames) / 2)) or 1
    for start in range(0, len(frames), size):
        piece = f"footage/{watcher.folder(stream).name}-{frames[start].time:.0f}-{start}"
        (out / piece).mkdir(parents=True, exist_ok=True)
        for number, frame in enumerate(frames[start : start + size]):
            (out / piece / f"{number}.jpg").write_bytes(frame.jpeg)
        yield piece
