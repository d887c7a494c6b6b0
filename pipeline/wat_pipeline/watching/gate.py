"""The change gate: does a frame show anything that the last admitted frame did not?

Thumbnails are compared in brightness and in colour, at two scales. Cells catch small things. Blocks of cells
catch faint things, and things in front of foliage, whose own movements cancel out within a block. A change
counts when it exceeds the picture's noise, the camera's shake and the floor that its place has learnt. A
skipped frame is lost for good, so there is a ceiling on what a block may learn to overlook.
"""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from wat_pipeline.watching.difference import (
    Picture,
    Planes,
    difference,
    edge_allowance,
    magnitude,
    pool,
    spread,
)

THUMBNAIL_SIZE = (128, 72)  # a cell is 15 pixels of 1080p, so a 12x30 figure fills 40% of one or more
_WIDTH, _HEIGHT = THUMBNAIL_SIZE
_BLOCK = 4  # cells a side: wider than a leaf sways, about as wide as a person
_SAMPLE_STRIDE = 7  # leaves enough cells for whole-picture statistics; odd, so that every column takes part

_LEAST_CHANGE = 6.0  # compression alone moves a cell by up to about this many levels
_NOISE_MARGIN = 8.0  # times the median change: 5.4 sigma, which no cell in thousands reaches by chance
_MAX_NOISE = 40.0  # in a cell; no sensor needs more, so beyond this the scene itself is changing

_FLOOR_MARGIN = 5.0  # times a place's median change; less than for noise, as neighbours share the highest
_FLOOR_STEP = 1.25  # a floor's rise or fall each frame: it learns and forgets in seconds, yet holds steady
_BOTTOM_FLOOR = -3  # in steps: room below the least change, so that a few chance rises cost no sensitivity
_TOP_FLOOR = 17  # in steps: the whole range of levels, which white digits on black need
_DIGIT = 3  # cells across that share a floor, so that a clock's seconds also cover its tens of seconds

_SOLID = 24.0  # a block's mean moves this far when something comes or goes, but not when leaves sway
_CLOCK_BLOCKS = 6  # the ticking digits of a large clock are solid too, but cover no more blocks than this
_CLOCK_SOLID = 64.0  # and the strokes of a digit move a block no further than this
_CUT = 0.5  # when this share of the blocks changes at once, the view has moved and its floors are void

_PLAIN_CHANGE = 16.0  # marks the thing that moved, but not its faint shadow


class ChangeGate:
    """Decides which of a stream's frames, seen one a second, show something new.

    `ignore` holds rectangles that are never compared: (left, top, right, bottom), as fractions of the view.
    """

    def __init__(self, ignore: Sequence[tuple[float, float, float, float]] = ()) -> None:
        self._watched = np.ones((_HEIGHT, _WIDTH), np.bool_)
        y, x = np.ogrid[:_HEIGHT, :_WIDTH]
        for left, top, right, bottom in ignore:
            across = (x + 1 > left * _WIDTH) & (x < right * _WIDTH)
            self._watched &= ~(across & (y + 1 > top * _HEIGHT) & (y < bottom * _HEIGHT))
        self._cells = np.flatnonzero(self._watched)[::_SAMPLE_STRIDE]
        self._blocks = np.flatnonzero(pool(self._watched[None].astype(np.float32), _BLOCK))
        self._state: dict[str, NDArray[Any]] = {}
        self.changed = np.zeros_like(self._watched)
        """The cells that plainly changed in the frame just admitted. None are set for a new view."""

    def admits(self, thumbnail: NDArray[np.uint8], *, force: bool = False) -> bool:
        """Judge the next RGB thumbnail, or with `force` admit it. An admitted frame becomes the reference."""
        frame = thumbnail.transpose(2, 0, 1).copy()
        state = self._state
        self.changed = np.zeros_like(self._watched)
        if not state:
            self._state = _fresh_state(frame)
            return True
        if not self._cells.size:
            return force

        change, relit = difference(frame, state["reference"], self._cells)
        change *= self._watched
        # Floors learn from the step since the previous frame, so that a slow change is free to add up.
        step = change - state["last_change"]
        block_step = magnitude(pool(step, _BLOCK))
        moved = block_step.max(axis=0)
        if (moved > _LEAST_CHANGE).sum() > _CUT * self._blocks.size:
            self._state = _fresh_state(frame)
            return True

        admitted = force or relit or self._stands_out(frame, change)
        # Traffic must not be learnt as noise, so the blocks in and around it count as still.
        solid = moved > _SOLID
        calm = ~spread(solid[None])[0] | (solid.sum() <= _CLOCK_BLOCKS)
        calm_cells = calm.repeat(_BLOCK, axis=0).repeat(_BLOCK, axis=1)
        state["cell_floor"] = _learnt(state["cell_floor"], magnitude(step) * calm_cells)
        state["block_floor"] = _learnt(state["block_floor"], block_step * calm)
        if admitted:
            floor = np.maximum(_levels(state["cell_floor"]), _PLAIN_CHANGE)
            self.changed = np.asarray((magnitude(change) > floor).any(axis=0))
            state["reference"] = frame
            change.fill(0)
        state["last_change"] = change.round().clip(-127, 127).astype(np.int8)
        return admitted

    def state(self) -> dict[str, NDArray[Any]]:
        """A copy of all that the gate has learnt, for a checkpoint. Empty before the first frame."""
        return {name: array.copy() for name, array in self._state.items()}

    def restore(self, state: Mapping[str, NDArray[Any]]) -> None:
        """Carry on from a checkpoint. One that is laid out differently starts the gate afresh."""
        fits = _layout(state) == _layout(_fresh_state(np.zeros((3, _HEIGHT, _WIDTH), np.uint8)))
        self._state = {name: array.copy() for name, array in state.items()} if fits else {}

    def _stands_out(self, frame: Picture, change: Planes) -> bool:
        """Whether any cell or block has changed by more than all of its allowances."""
        state = self._state
        edges = edge_allowance(frame, state["reference"], change, self._watched)
        only_a_clock = (_levels(state["block_floor"].max(axis=0)) > _SOLID).sum() <= _CLOCK_BLOCKS
        ceiling = _CLOCK_SOLID if only_a_clock else _SOLID
        scales = (
            (1, self._cells, _levels(spread(state["cell_floor"], across=_DIGIT))),
            (_BLOCK, self._blocks, np.minimum(_levels(spread(state["block_floor"])), ceiling)),
        )
        for side, sample, floor in scales:
            size = magnitude(pool(change, side))
            median = np.sort(size.reshape(2, -1).take(sample, axis=1))[:, sample.size // 2, None, None]
            # Noise and shake both average out over a block, in proportion to its side.
            noise = (_NOISE_MARGIN * median).clip(_LEAST_CHANGE, _MAX_NOISE / side)
            if ((size > floor) & (size > noise) & (size > pool(edges, side) / side)).any():
                return True
        return False


def _fresh_state(reference: Picture) -> dict[str, NDArray[Any]]:
    return {
        "reference": reference,
        "last_change": np.zeros(reference.shape, np.int8),
        "cell_floor": np.zeros((2, _HEIGHT, _WIDTH), np.int8),
        "block_floor": np.zeros((2, _HEIGHT // _BLOCK, _WIDTH // _BLOCK), np.int8),
    }


def _layout(state: Mapping[str, NDArray[Any]]) -> dict[str, object]:
    return {name: (array.shape, array.dtype) for name, array in state.items()}


def _levels(floor: NDArray[np.int8]) -> Planes:
    """Floors are kept as counts of steps from the least change, so that each fits in a byte."""
    levels: Planes = _LEAST_CHANGE * np.exp(floor * np.float32(math.log(_FLOOR_STEP)))
    return levels


def _learnt(floor: NDArray[np.int8], step: Planes) -> NDArray[np.int8]:
    """Move each floor a step towards its place's change. This tracks the median, which ignores passers-by."""
    rises = step * _FLOOR_MARGIN > _levels(floor)
    return (floor + rises * np.int8(2) - 1).clip(_BOTTOM_FLOOR, _TOP_FLOOR)
