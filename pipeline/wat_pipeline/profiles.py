"""A profile is a choice of parts. Both profiles run on the same code."""

from dataclasses import dataclass, replace
from typing import Literal

from wat_pipeline.settings import Settings


@dataclass(frozen=True)
class Profile:
    gated: bool
    descriptor: Literal["siglip", "vlm"]
    eviction: str
    evidence: Literal["focused", "published"]
    short_term: int
    """How many of the newest frames stay readable whatever long-term memory evicts."""
    capacity: int | None
    square_frames: bool
    """Whether a model that takes any shape gets its frames squashed to a square."""


_PROFILES = {
    "default": Profile(
        gated=True,
        descriptor="siglip",
        eviction="nearest",
        evidence="focused",
        short_term=1,
        capacity=None,
        square_frames=False,
    ),
    "paper": Profile(
        gated=False,
        descriptor="vlm",
        eviction="mean",
        evidence="published",
        short_term=16,
        capacity=768,
        square_frames=True,
    ),
}


def profile_for(settings: Settings) -> Profile:
    """The named profile, with the parts that the settings replace."""
    profile = _PROFILES[settings.profile]
    return replace(
        profile,
        descriptor=settings.descriptor or profile.descriptor,
        eviction=settings.eviction or profile.eviction,
        capacity=settings.capacity or profile.capacity,
    )
