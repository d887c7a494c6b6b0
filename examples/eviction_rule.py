"""An eviction rule of your own. From the repository's root, compare it with the built-in ones:

    PYTHONPATH=examples wat ablate clips FOLDER --only eviction --rule eviction_rule:least_change

To use it everywhere, set WAT_EVICTION=eviction_rule:least_change.
"""

from torch import Tensor


def least_change(descriptors: Tensor, spans: Tensor, most: int) -> list[int]:
    """Drop the frame that differs least from the one before it, so that each scene keeps its opening.

    `descriptors` holds a unit vector for each entry, oldest first, and `spans` its first and last second.
    Return from 1 to `most` row numbers. Memory asks again until there is room.
    """
    vectors = descriptors.float()
    likeness_to_previous = (vectors[1:] * vectors[:-1]).sum(1)
    return [int(likeness_to_previous.argmax()) + 1]
