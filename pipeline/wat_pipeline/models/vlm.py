"""A vision-language model split in two: pictures to features, and features plus words to words."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from tokenizers.decoders import DecodeStream
from torch import Tensor, nn
from torch.nn.functional import cross_entropy, normalize

from wat_pipeline.errors import InputError


@dataclass(frozen=True, eq=False)
class Features:
    """One picture as the language model reads it or, before the projector, as the vision tower leaves it."""

    tokens: Tensor
    grid: tuple[int, int]
    """The rows and columns that the tokens cover."""

    @property
    def descriptor(self) -> Tensor:
        """As published: the map averaged over space, as a unit vector."""
        return normalize(self.tokens.float().mean(0), dim=0)


Parts = Sequence[str | Features]
"""One user turn."""


class Vlm(ABC):
    """Holds no state between calls, so any number of answers can be under way."""

    reply_lead: ClassVar[str] = ""
    """What the chat template puts before a reply's first word."""
    answer_cue: ClassVar[str] = "Answer:"
    """Opens a reply whose next token is an option's letter."""
    favours_letters: ClassVar[bool] = False
    """Whether its choice among lettered options leans on their order as much as on the pictures."""

    def __init__(self, model: Any, processor: Any, projector: nn.Module) -> None:
        self.model = model.requires_grad_(False)
        self.processor = processor
        self.projector = projector
        self.see: Callable[[Sequence[bytes]], list[Features]] = self._run_tower
        """Pictures to features before the projector. The tower never trains, so training puts a cache here."""
        self._tokenizer = processor.tokenizer

    @abstractmethod
    def _encode_batch(self, jpegs: Sequence[bytes]) -> list[Features]:
        """The tower's output, with one row for each token that the projector will make."""

    @abstractmethod
    def _placeholder(self, features: Features) -> str:
        """The text that the library's processor puts in place of one image token."""

    def _positions(self, ids: Tensor, pictures: Sequence[Features]) -> Tensor:
        return torch.arange(ids.shape[1], device=ids.device)[None]

    def encode(self, jpegs: Sequence[bytes]) -> list[Features]:
        return [Features(self.projector(seen.tokens.to(self.model.device)), seen.grid) for seen in self.see(jpegs)]

    def embed_text(self, text: str) -> Tensor:
        """The mean of the text's token embeddings."""
        embeddings: Tensor = self.model.get_input_embeddings()(self._ids(text))
        return embeddings[0].float().mean(0)

    @torch.inference_mode()
    def next_logits(self, parts: Parts, reply_start: str = "") -> Tensor:
        """The logits of the token that comes after `reply_start` in the reply."""
        logits: Tensor = self._prefill(parts, reply_start)[0].logits[0, -1]
        return logits.float()

    def token_id(self, text: str) -> int:
        return int(self._ids(text)[0, -1])

    @torch.inference_mode()
    def generate(self, parts: Parts, max_tokens: int) -> Generator[str]:
        """Greedy text, piece by piece. Work stops as soon as the caller stops reading."""
        output, positions = self._prefill(parts)
        position = positions[..., -1:]
        stops = torch.tensor(self.model.generation_config.eos_token_id).flatten().tolist()
        decoder = DecodeStream(skip_special_tokens=True)
        for left in reversed(range(max_tokens)):
            token = output.logits[:, -1].argmax(-1, keepdim=True)
            if int(token) in stops:
                return
            if piece := decoder.step(self._tokenizer.backend_tokenizer, int(token)):
                yield piece
            if left:
                position = position + 1
                output = self.model(input_ids=token, position_ids=position, cache=output.cache, use_cache=True)

    def reply_loss(self, parts: Parts, reply: str, reply_start: str = "") -> Tensor:
        """The mean next-token loss of `reply` and the end of the turn, coming after `reply_start`."""
        targets = self._ids(reply + self._tokenizer.eos_token)
        inputs = self._inputs(parts, reply_start, targets[:, :-1])
        logits = self.model(**inputs, logits_to_keep=targets.shape[1], use_cache=False).logits
        return cross_entropy(logits[0].float(), targets[0])

    @torch.no_grad()
    def _run_tower(self, jpegs: Sequence[bytes]) -> list[Features]:
        size = 1 if self.model.device.type == "cpu" else 16  # One picture already fills a CPU's caches.
        return [features for at in range(0, len(jpegs), size) for features in self._encode_batch(jpegs[at : at + size])]

    def _prefill(self, parts: Parts, reply_start: str = "") -> tuple[Any, Tensor]:
        inputs = self._inputs(parts, reply_start)
        return self.model(**inputs, logits_to_keep=1, use_cache=True), inputs["position_ids"]

    def _inputs(self, parts: Parts, reply_start: str, *reply_ids: Tensor) -> dict[str, Tensor]:
        pictures = [part for part in parts if isinstance(part, Features)]
        content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in parts]
        chat = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        text, *rest = chat.split(self.processor.image_token)
        text += "".join(self._placeholder(picture) + after for picture, after in zip(pictures, rest, strict=True))
        ids = torch.cat([self._ids(text + reply_start), *reply_ids], 1)
        if ids.shape[1] > (limit := self.model.config.get_text_config().max_position_embeddings):
            raise InputError(f"The question and its frames take {ids.shape[1]} tokens, but the model reads {limit}.")

        embeddings = self.model.get_input_embeddings()(ids)
        if pictures:
            tokens = torch.cat([picture.tokens.to(embeddings) for picture in pictures])
            embeddings = embeddings.index_put([ids == self.model.config.image_token_id], tokens)
        return {"inputs_embeds": embeddings, "position_ids": self._positions(ids, pictures)}

    def _ids(self, text: str) -> Tensor:
        return torch.tensor([self._tokenizer.encode(text, add_special_tokens=False)], device=self.model.device)
