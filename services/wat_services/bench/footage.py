"""Longer streams made from short clips. The same clips always give the same streams."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from wat_pipeline.models.pixels import decode
from wat_pipeline.sources.jpegs import encode
from wat_training.clips import Clip, Event

SCENE_FRAMES = 30
_NOISE_SIGMA = 4.0
_ACTIVE, _IDLE = 10, 90  # Seconds, in turn.


@dataclass(frozen=True, eq=False)
class Shot:
    """One second of a made-up stream, and where it came from. Distractors have no clip."""

    jpeg: bytes
    clip: Clip | None = None
    second: float = 0.0

    def shows(self, clip: Clip, event: Event) -> bool:
        return self.clip is clip and event.shows_at(self.second)


def shots_of(clip: Clip) -> list[Shot]:
    return [Shot(jpeg, clip, second) for second, jpeg in clip.frames]


def timed(shots: Sequence[Shot], start: int = 0) -> list[tuple[bytes, float]]:
    """As `Watcher.add_frames` takes them. A shot's time is its position."""
    return [(shot.jpeg, float(time)) for time, shot in enumerate(shots, start)]


def write_stills(folder: Path, shots: Sequence[Shot], offset: int = 0) -> Path:
    """A folder that a server can play as a camera, starting `offset` shots in."""
    folder.mkdir()
    for second in range(len(shots)):
        (folder / f"{second}.jpg").write_bytes(shots[(second + offset) % len(shots)].jpeg)
    return folder


def one_stream(clips: Sequence[Clip], length: int = 0) -> list[Shot]:
    """The clips in order, with enough distractors after each to reach `length`."""
    padding = max(0, length - sum(len(clip.frames) for clip in clips))
    others = chain.from_iterable(distractor_scenes(clips))
    shares = np.array_split(np.arange(padding), len(clips))
    return [
        s for clip, share in zip(clips, shares, strict=True) for s in (*shots_of(clip), *islice(others, len(share)))
    ]


def distractor_scenes(clips: Sequence[Clip]) -> Iterator[list[Shot]]:
    """Real pictures that contradict no label: each scene is a shaky close-up of a frame, upside down."""
    chance = random.Random(0)
    for clip in cycle(clips):
        picture = decode([chance.choice(clip.frames)[1]])[0].rotate(180)
        width, height = picture.size
        left, top = chance.uniform(0, 0.6), chance.uniform(0, 0.6)
        scene = []
        for _ in range(SCENE_FRAMES):
            x, y = left + chance.uniform(0, 0.1), top + chance.uniform(0, 0.1)
            box = (x * width, y * height, (x + 0.3) * width, (y + 0.3) * height)
            scene.append(Shot(encode(picture.resize(picture.size, box=box))))
        yield scene


def busy_camera(clips: Sequence[Clip], length: int) -> list[Shot]:
    """Real frames, each from another clip than the last, so that the gate can skip none."""
    turns = cycle([cycle(shots_of(clip)) for clip in clips])
    return [next(turn) for turn in islice(turns, length)]


def idle_camera(clips: Sequence[Clip], length: int) -> list[Shot]:
    """A fixed camera's longest clip, held still for nine tenths of the time, with sensor noise throughout."""
    clip = max(clips, key=lambda clip: (clip.fixed_camera, len(clip.frames)))
    pictures = cycle(decode([jpeg for _, jpeg in clip.frames[len(clip.frames) // 10 :]]))
    noise = np.random.default_rng(0)
    shots = []
    for second in range(length):
        if second % (_ACTIVE + _IDLE) < _ACTIVE:
            scene = np.asarray(next(pictures))
        grainy = (scene + noise.normal(0, _NOISE_SIGMA, scene.shape)).clip(0, 255).astype(np.uint8)
        shots.append(Shot(encode(Image.fromarray(grainy))))
    return shots
