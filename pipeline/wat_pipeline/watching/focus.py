"""Where in a picture something changed, as a coarse grid that is stored with its entry."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image

_SIDE = 14  # SigLIP2's patches.
_LEAST_SHARE = 0.05  # Of a patch; stray noisy cells stay below it.

FOCUS_BYTES = -(-(_SIDE**2) // 8)
Focus = NDArray[np.uint8]
NO_FOCUS: Focus = np.zeros(FOCUS_BYTES, np.uint8)


def pack_focus(changed_cells: NDArray[np.bool_]) -> Focus:
    shares = Image.fromarray(changed_cells.astype(np.float32)).resize((_SIDE, _SIDE), Image.Resampling.BOX)
    return np.packbits(np.asarray(shares) > _LEAST_SHARE)


def unpack_focus(focus: Focus) -> NDArray[np.bool_]:
    return np.unpackbits(focus, count=_SIDE**2).reshape(_SIDE, _SIDE).astype(np.bool_)
