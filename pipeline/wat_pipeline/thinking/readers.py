"""A reader turns a prompt into an answer. This one runs the model in this process."""

from collections.abc import Generator, Sequence
from typing import Protocol

from torch import Tensor

from wat_pipeline.models.models import Models
from wat_pipeline.models.vlm import Features, Parts
from wat_pipeline.thinking.prompt import Prompt
from wat_pipeline.thinking.question import LETTERS
from wat_pipeline.tracing import tracer


class Reader(Protocol):
    def reply(self, prompt: Prompt, max_tokens: int) -> Generator[str]:
        """The answer's text, piece by piece."""

    def choose(self, prompt: Prompt, options: Sequence[str]) -> int:
        """Which of the options, lettered in the prompt, is the answer."""


class LocalReader:
    def __init__(self, models: Models) -> None:
        self._models = models

    def reply(self, prompt: Prompt, max_tokens: int) -> Generator[str]:
        return self._models.vlm.generate(self._with_features(prompt), max_tokens)

    def choose(self, prompt: Prompt, options: Sequence[str]) -> int:
        parts, count = self._with_features(prompt), len(options)
        with tracer.start_as_current_span("prefill"):
            logits = self._letter_logits(parts, count)
            if self._models.vlm.favours_letters and len(parts) > 1:
                logits = logits - self._letter_logits(parts[-1:], count)  # Leaves what the pictures added.
            return int(logits.argmax())

    def _letter_logits(self, parts: Parts, count: int) -> Tensor:
        vlm = self._models.vlm
        return vlm.next_logits(parts, vlm.answer_cue)[[vlm.token_id(f" {letter}") for letter in LETTERS[:count]]]

    @tracer.start_as_current_span("encode")
    def _with_features(self, prompt: Prompt) -> Parts:
        cache = self._models.feature_cache
        jpegs = dict.fromkeys(part for part in prompt if isinstance(part, bytes))
        found: dict[bytes, Features] = {jpeg: hit for jpeg in jpegs if (hit := cache.get(jpeg))}
        missing = [jpeg for jpeg in jpegs if jpeg not in found]
        for jpeg, features in zip(missing, self._models.vlm.encode(missing), strict=True):
            found[jpeg] = features
            cache.put(jpeg, features)
        return [part if isinstance(part, str) else found[part] for part in prompt]
