"""A fleet's worth of descriptors, derived from a few thousand real ones."""

import random
from collections import defaultdict
from collections.abc import Iterator, Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps
from tqdm import tqdm

from wat_pipeline.models.pixels import decode
from wat_pipeline.sources.jpegs import encode
from wat_pipeline.watching.describers import Describer
from wat_pipeline.watching.focus import NO_FOCUS
from wat_training.clips import Clip

_VIEWS_PER_CLIP = 10
_FRAMES_PER_VIEW = 12
_OTHER_VIEW = 0.3
_CHANGES, _CHANGE_SIGMA = 4, 0.4
_EVENT_SHARE = 0.02


def describe_views(clips: Sequence[Clip], describer: Describer) -> NDArray[np.float32]:
    """Real descriptors, by view and frame. A view is a fixed part of a clip's picture, as another camera's might be."""
    views = tqdm(_views(clips), "Describing", len(clips) * _VIEWS_PER_CLIP, disable=None, leave=False)
    described = (describer.describe(jpegs, [NO_FOCUS] * len(jpegs)) for jpegs in views)
    return np.array([[frame.descriptor.cpu().numpy() for frame in view] for view in described])


def _views(clips: Sequence[Clip]) -> Iterator[list[bytes]]:
    chance = random.Random(0)
    for clip in clips:
        for number in range(_VIEWS_PER_CLIP):
            side = 1 - 0.7 * number / _VIEWS_PER_CLIP
            left, top = chance.uniform(0, 1 - side), chance.uniform(0, 1 - side)
            frames = chance.sample(clip.frames * -(-_FRAMES_PER_VIEW // len(clip.frames)), _FRAMES_PER_VIEW)
            jpegs = []
            for picture in decode([jpeg for _, jpeg in frames]):
                width, height = picture.size
                box = (left * width, top * height, (left + side) * width, (top + side) * height)
                part = picture.crop(box)
                jpegs.append(encode(ImageOps.mirror(part) if number % 2 else part))
            yield jpegs


class Cameras:
    """Made-up cameras, each of which blends two real views. The same views always give the same descriptors."""

    def __init__(self, views: NDArray[np.float32]) -> None:
        self._views = views
        self._frames = views.reshape(-1, views.shape[2])
        self._changes = (views - views.mean(1, keepdims=True)).reshape(self._frames.shape)
        self._chance = np.random.default_rng(0)
        self._scenes: dict[int, NDArray[np.int64]] = defaultdict(lambda: self._chance.integers(len(views), size=2))

    def see(self, camera: int, count: int) -> NDArray[np.float16]:
        chance = self._chance
        main, other = self._views[self._scenes[camera][:, None], chance.integers(_FRAMES_PER_VIEW, size=(2, count))]
        vectors = main + _OTHER_VIEW * other
        # Changes between real frames, from any view, so that no two entries are the same.
        changes = self._changes[chance.integers(len(self._changes), size=(count, _CHANGES))]
        vectors += np.einsum("nc,ncd->nd", chance.normal(0, _CHANGE_SIGMA, (count, _CHANGES)).astype("f4"), changes)
        # A rare entry unlike the rest of its stream is what people search for, and what clustering loses.
        events = chance.random(count) < _EVENT_SHARE
        vectors[events] += self._frames[chance.integers(len(self._frames), size=events.sum())]
        unit: NDArray[np.float32] = vectors / np.linalg.norm(vectors, axis=1, keepdims=True)
        return unit.astype(np.float16)
