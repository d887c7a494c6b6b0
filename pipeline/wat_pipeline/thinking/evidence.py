"""Evidence rules: which entries the model reads, and in what order."""

import numpy as np
from torch import Tensor

from wat_pipeline.memory.entries import Entries
from wat_pipeline.thinking.question import Tense

SHORT_TERM, PUBLISHED_RETRIEVED = 16, 32

_PRESENT_S = 2.0  # How far back "now" reaches.
_MARGIN = 0.02  # A frame that scores this far below the best is about something else.
_VARIETY = 0.05


def published(entries: Entries, scores: Tensor, retrieved: int = PUBLISHED_RETRIEVED) -> list[int]:
    """All of short-term memory, then the long-term entries that match best."""
    return [*range(len(entries))[-SHORT_TERM:], *best_long_term(entries, scores, retrieved)]


def best_long_term(entries: Entries, scores: Tensor, count: int) -> list[int]:
    ranked = scores.argsort(descending=True, stable=True).cpu().numpy()
    best: list[int] = ranked[entries.rows["long_term"][ranked]][:count].tolist()
    return best


def present(entries: Entries, count: int) -> list[int]:
    """The pictures of the last moments. A scene that has long been still is one picture."""
    ends = entries.rows["until"][-count:]
    return (np.flatnonzero(ends > ends[-1] - _PRESENT_S) + len(entries) - len(ends)).tolist()


def focused(entries: Entries, scores: Tensor, tense: Tense, count: int) -> list[int]:
    """A few well-matched and varied frames, oldest first, with the newest if the question may be about now."""
    chosen = [len(entries) - 1] if tense == "unknown" and count > 1 else []
    candidates = (scores >= scores.max() - _MARGIN).nonzero().flatten()
    vectors, gains = entries.descriptors[candidates].float(), scores[candidates]
    likeness = gains.new_zeros(len(gains))
    for _ in range(min(count - len(chosen), len(candidates))):
        best = int((gains - _VARIETY * likeness).argmax())
        chosen.append(int(candidates[best]))
        likeness = likeness.maximum(vectors @ vectors[best])
        likeness[best] = float("inf")
    return sorted(set(chosen))
