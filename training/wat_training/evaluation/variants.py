"""The paper's ablations and ours, each as a list of changes to the method."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from wat_pipeline.errors import InputError
from wat_pipeline.memory.eviction import eviction_rule
from wat_training.evaluation import baselines
from wat_training.evaluation.viewer import LONG_TERM_ONLY, METHOD
from wat_training.recipes import Recipe

CAPACITIES = (32, 128, 256)

_OVO_BY_CAPACITY = {32: {"ovo": 52.0}, 128: {"ovo": 52.6}, 256: {"ovo": 53.7}}
_RULES = {
    "nearest": "nearest",
    "mean": "mean",
    "even spacing": f"{baselines.__name__}:{baselines.most_crowded.__name__}",
    "first in, first out": f"{baselines.__name__}:{baselines.oldest.__name__}",
}


@dataclass(frozen=True)
class Variant:
    name: str
    settings: Mapping[str, Any] = field(default_factory=dict)
    recipe: Mapping[str, Any] = field(default_factory=dict)
    evidence: str = METHOD
    published: Mapping[str, float] = field(default_factory=dict)
    """The paper's headline figure for the same change, by benchmark."""


UNCHANGED = Variant("unchanged", published={"streamingbench": 77.7, "ovo": 55.2, "mlvu": 63.9, "video-mme": 62.4})


def choose_variants(
    only: Sequence[str], recipe: Recipe | None, capacities: Sequence[int], outside_rules: Sequence[str]
) -> list[Variant]:
    """Of the named ablations, or else of all that can be run."""
    for rule in outside_rules:
        eviction_rule(rule)  # A misspelt name fails now, not hours in.
    rules = _RULES | {rule: rule for rule in outside_rules}
    ablations = {
        "ltm-only": [Variant("LTM only", evidence=LONG_TERM_ONLY, published={"streamingbench": 75.7, "ovo": 50.3})],
        "ltm-size": [
            Variant(f"LTM of {n}", {"capacity": n}, published=_OVO_BY_CAPACITY.get(n, {})) for n in capacities
        ],
        "eviction": [
            Variant(f"{n} entries, {name}", {"capacity": n, "eviction": rule})
            for n in capacities
            for name, rule in rules.items()
        ],
        # Trained weights fit only the descriptor that they were trained on.
        "descriptor": [
            Variant(f"{kind} descriptors, untrained", {"descriptor": kind, "trained": None})
            for kind in ("siglip", "vlm")
        ],
        "baselines": [Variant(name, evidence=name) for name in baselines.BLIND_CHOICES],
    }
    if recipe:
        ablations |= {name: variants(recipe) for name, variants in _RETRAINED.items()}
    for name in only:
        if name in _RETRAINED and not recipe:
            raise InputError(f"The ablation {name} trains again, so it needs --recipe and --data.")
        if name not in ablations:
            raise InputError(
                f"There is no ablation called {name[:80]!r}. Name {', '.join([*{**ablations, **_RETRAINED}])}."
            )
    return [UNCHANGED, *(variant for name in dict.fromkeys(only or ablations) for variant in ablations[name])]


_RETRAINED: dict[str, Callable[[Recipe], list[Variant]]] = {
    # RACL is all that the fusion module learns from, so a recipe that trains nothing else has no run without it.
    "no-racl": lambda recipe: [
        Variant("no RACL", recipe={"racl": "none"}, published={"streamingbench": 76.4, "ovo": 50.1})
        if recipe.trains_vlm
        else Variant("no RACL, so untrained", {"trained": None})
    ],
    "temperature": lambda recipe: [
        Variant("τ = 0.01", recipe={"temperature": 0.01}, published={"streamingbench": 77.3, "ovo": 54.6})
    ],
    "racl-form": lambda recipe: [
        Variant(f"RACL, {form}", recipe={"racl": form}) for form in ("paper", "grounded") if form != recipe.racl
    ],
}
