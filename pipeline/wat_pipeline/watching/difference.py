"""How two thumbnails differ, and how much of that is the camera's own doing.

Pictures here are planar: channels x rows x columns, in levels from 0 to 255.
"""

import math
from typing import TypeVar

import numpy as np
from numpy.typing import NDArray

Picture = NDArray[np.uint8]
Planes = NDArray[np.float32]
_Level = TypeVar("_Level", np.bool_, np.int8, np.uint8)

_TO_YCBCR = np.array([[0.299, 0.587, 0.114], [-0.169, -0.331, 0.5], [0.5, -0.419, -0.081]], np.float32)
_COLOUR_WEIGHT = 2 / 3  # codecs keep colour more coarsely than brightness, so its changes count for less
_MAX_EXPOSURE = 0.15  # a larger gain is a light being switched, not the camera adjusting
_MAX_CAST = 0.07  # a larger gain in one channel against the others is a new colour, not white balance
_DARK = 16  # added to a level before a gain is taken from it: near black, one level is a large gain
_CLIPPED = 245  # a cell brighter than this no longer follows exposure
_SHAKE_MARGIN = 3.0  # the fitted shift is an average, and some edges move further
_RINGING = 0.08  # compression moves a steady edge by up to this share of its contrast


def difference(frame: Picture, reference: Picture, sample: NDArray[np.intp]) -> tuple[Planes, bool]:
    """The YCbCr difference left once exposure and white balance are matched on the sampled cells.

    Also says whether matching them took more than a camera's adjustments can explain.
    """
    now, then = (picture.reshape(3, -1).astype(np.float32) for picture in (frame, reference))
    unclipped = np.minimum(now, then) < _CLIPPED
    weights = unclipped.take(sample, axis=1).astype(np.float32)
    weights /= np.maximum(weights.sum(axis=1, keepdims=True), 1)

    def mean(values: Planes) -> Planes:
        return np.asarray(np.vecdot(weights, values))[:, None]

    # Plain least squares is enough: whatever is large enough to bend the line is admitted anyway.
    levels = then.take(sample, axis=1)
    rises = now.take(sample, axis=1) - levels
    level, rise = mean(levels), mean(rises)
    levels -= level
    slope = (mean(levels * rises) / (mean(levels * levels) + 1)).clip(-_MAX_EXPOSURE, _MAX_EXPOSURE)
    expected = (then * (1 + slope) + (rise - slope * level)).clip(0, 255)

    gains = rise / (level + _DARK)
    relit = abs(gains.mean()) > _MAX_EXPOSURE or np.abs(gains - gains.mean()).max() > _MAX_CAST
    return (_TO_YCBCR @ ((now - expected) * unclipped)).reshape(frame.shape), bool(relit)


def edge_allowance(frame: Picture, reference: Picture, change: Planes, watched: NDArray[np.bool_]) -> Planes:
    """How much of each cell's change is explained by compression, or by the camera shaking up to one cell."""
    both = np.add(frame[1], reference[1], dtype=np.float32)  # green is a cheap stand-in for brightness
    # One Lucas-Kanade step. A central difference of two summed pictures is four times the gradient.
    inner = watched[1:-1, 1:-1] / np.float32(4)
    gradients = (both[1:-1, 2:] - both[1:-1, :-2]) * inner, (both[2:, 1:-1] - both[:-2, 1:-1]) * inner
    shift = math.hypot(*(np.vdot(g, change[0, 1:-1, 1:-1]) / (np.vdot(g, g) + 1) for g in gradients))
    # Only an edge that both pictures have can have shifted. One that came or went is an event.
    contrast = np.minimum(_contrast(frame), _contrast(reference))
    allowance: Planes = contrast * np.float32(min(max(_SHAKE_MARGIN * shift, _RINGING), 1))
    return allowance


def magnitude(change: Planes) -> Planes:
    """The size of a YCbCr change, as two planes: brightness and colour."""
    size = np.abs(change)
    size[1] = np.maximum(size[1], size[2]) * _COLOUR_WEIGHT
    return size[:2]


def pool(planes: Planes, side: int) -> Planes:
    """The means of squares of side x side cells."""
    if side == 1:
        return planes
    channels, rows, columns = planes.shape
    mean = np.full(side, 1 / side, np.float32)
    strips = mean @ planes.reshape(-1, side, columns)
    return (strips.reshape(-1, side) @ mean).reshape(channels, rows // side, columns // side)


def spread(planes: NDArray[_Level], across: int = 1) -> NDArray[_Level]:
    """The highest value within one row, and `across` columns, of each cell."""
    tall = planes.copy()
    np.maximum(tall[:, 1:], planes[:, :-1], out=tall[:, 1:])
    np.maximum(tall[:, :-1], planes[:, 1:], out=tall[:, :-1])
    wide = tall.copy()
    for by in range(1, across + 1):
        np.maximum(wide[..., by:], tall[..., :-by], out=wide[..., by:])
        np.maximum(wide[..., :-by], tall[..., by:], out=wide[..., :-by])
    return wide


def _contrast(picture: Picture) -> Picture:
    """The range of levels around each cell, in the channel where it is widest."""
    lowest = ~spread(~picture)
    return np.asarray((spread(picture) - lowest).max(axis=0, keepdims=True))
