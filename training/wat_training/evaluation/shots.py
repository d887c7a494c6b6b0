"""One long stream made from short clips. The same clips always give the same stream."""

import random
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain, cycle, islice

import numpy as np

from wat_pipeline.models.pixels import decode
from wat_pipeline.sources.jpegs import encode
from wat_training.clips import Clip, Event

SCENE_FRAMES = 30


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
