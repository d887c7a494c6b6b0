"""Cameras made from short clips. The same clips always give the same cameras."""

from collections.abc import Sequence
from itertools import cycle, islice
from pathlib import Path

import numpy as np
from PIL import Image

from wat_pipeline.models.pixels import decode
from wat_pipeline.sources.jpegs import encode
from wat_training.clips import Clip
from wat_training.evaluation.shots import Shot, shots_of

EPOCH = 1_700_000_000  # Where made-up live streams start.
_NOISE_SIGMA = 4.0
_ACTIVE, _IDLE = 10, 90  # Seconds, in turn.


def write_stills(folder: Path, shots: Sequence[Shot], offset: int = 0) -> Path:
    """A folder that a server can play as a camera, starting `offset` shots in."""
    folder.mkdir()
    for second in range(len(shots)):
        (folder / f"{second}.jpg").write_bytes(shots[(second + offset) % len(shots)].jpeg)
    return folder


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
