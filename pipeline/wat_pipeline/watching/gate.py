"""The change gate: does a frame show anything that the last admitted frame did not?"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Planes = NDArray[np.float32]

THUMBNAIL_SIZE = (128, 72)
_WIDTH, _HEIGHT = THUMBNAIL_SIZE
_BLOCK = 4
_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_MAX_EXPOSURE = 0.12
_MAX_CAST = 0.06
_CLIPPED = 240
_LEAST = 6.0
_NOISE_MARGIN = 5.0
_FLOOR_MARGIN = 8.0
_STEP = 2**0.25
_RISE, _FALL = 1, 2
_CUT = 0.25
_SAMPLE = 7


@dataclass(frozen=True)
class _Scale:
    name: str
    side: int
    noise_cap: float
    floor_cap: float


_CELLS = _Scale("cell_floor", 1, 32, 128)
_BLOCKS = _Scale("block_floor", _BLOCK, 12, 24)


class ChangeGate:
    """Admits the frames that show something new."""

    def __init__(self, ignore: Sequence[tuple[float, float, float, float]] = ()) -> None:
        self._watched = np.ones((_HEIGHT, _WIDTH), np.bool_)
        for left, top, right, bottom in ignore:
            rows = slice(math.floor(top * _HEIGHT), math.ceil(bottom * _HEIGHT))
            self._watched[rows, math.floor(left * _WIDTH) : math.ceil(right * _WIDTH)] = False
        self._sample = np.flatnonzero(self._watched)[::_SAMPLE]
        self._state: dict[str, NDArray[Any]] = {}

    def admits(self, thumbnail: NDArray[np.uint8], *, force: bool = False) -> bool:
        frame = np.array(thumbnail.transpose(2, 0, 1), order="C")
        if not self._state:
            self._state = _fresh(frame)
            return True
        if not self._sample.size:
            return force
        s = self._state
        change = _change(frame, s["reference"], self._sample) * self._watched
        step = change - s["change"]
        new = force
        solid = _size(_pool(step, _BLOCK)).max(0) > _BLOCKS.floor_cap
        if solid.mean() > _CUT:
            self._state = _fresh(frame)
            return True
        for scale in (_CELLS, _BLOCKS):
            size = _size(_pool(change, scale.side))
            floor = s[scale.name]
            samples = size.reshape(2, -1)[:, self._sample] if scale.side == 1 else size.reshape(2, -1)
            noise = np.clip(_NOISE_MARGIN * _quantile(samples, 0.75), _LEAST, scale.noise_cap)
            limit = np.maximum(_limit(_spread(floor)), noise[:, :, None])
            new |= bool((size > limit).any())
            restless = _size(_pool(step, scale.side)) * _FLOOR_MARGIN > _limit(floor)
            n = _BLOCK // scale.side
            restless &= ~solid.repeat(n, 0).repeat(n, 1)
            top = round(math.log(scale.floor_cap / _LEAST, _STEP))
            s[scale.name] = np.clip(floor + restless * np.int8(_RISE + _FALL) - _FALL, 0, top)
        if new:
            s["reference"] = frame
            change[:] = 0
        s["change"] = np.clip(np.rint(change), -127, 127).astype(np.int8)
        return new

    def state(self) -> dict[str, NDArray[Any]]:
        return {name: array.copy() for name, array in self._state.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        fits = _layout(state) == _layout(_fresh(np.zeros((3, _HEIGHT, _WIDTH), np.uint8)))
        self._state = {name: array.copy() for name, array in state.items()} if fits else {}


def _layout(state: Mapping[str, NDArray[Any]]) -> dict[str, object]:
    return {name: (array.shape, array.dtype) for name, array in state.items()}


def _fresh(frame: NDArray[np.uint8]) -> dict[str, NDArray[Any]]:
    floors = {s.name: np.zeros((2, _HEIGHT // s.side, _WIDTH // s.side), np.int8) for s in (_CELLS, _BLOCKS)}
    return {"reference": frame, "change": np.zeros(frame.shape, np.int8), **floors}


def _limit(floor: NDArray[np.int8]) -> Planes:
    limit: Planes = _LEAST * np.exp(floor * np.float32(math.log(_STEP)))
    return limit


def _quantile(rows: Planes, q: float) -> Planes:
    k = int(q * rows.shape[1])
    return np.sort(rows)[:, k : k + 1]


def _change(frame: NDArray[np.uint8], reference: NDArray[np.uint8], sample: NDArray[np.intp]) -> Planes:
    now, then = (p.reshape(3, -1).astype(np.float32) for p in (frame, reference))
    gain = _quantile((now[:, sample] + 1) / (then[:, sample] + 1), 0.5)
    exposure = np.clip(gain.mean(), 1 - _MAX_EXPOSURE, 1 + _MAX_EXPOSURE)
    gain = np.clip(gain, exposure - _MAX_CAST, exposure + _MAX_CAST)
    change = now - np.minimum(then * gain, 255)
    change *= np.minimum(now, then) < _CLIPPED
    planes: Planes = (_TO_YCBCR @ change).reshape(frame.shape)
    return planes


def _pool(planes: Planes, side: int) -> Planes:
    if side == 1:
        return planes
    rows = planes.reshape(3, -1, side, _WIDTH).sum(2)
    pooled: Planes = rows.reshape(3, _HEIGHT // side, -1, side) @ np.full(side, side**-2, np.float32)
    return pooled


def _size(planes: Planes) -> Planes:
    size = np.abs(planes)
    np.maximum(size[1], size[2], out=size[1])
    return size[:2]


def _spread(floor: NDArray[np.int8]) -> NDArray[np.int8]:
    floor = floor.copy()
    for view in (floor, floor.swapaxes(1, 2)):
        np.maximum(view[:, 1:], view[:, :-1], out=view[:, 1:])
        np.maximum(view[:, :-1], view[:, 1:], out=view[:, :-1])
    return floor
