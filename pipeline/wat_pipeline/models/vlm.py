"""A vision-language model split in two: pictures to features, and features plus words to words."""

from abc import ABC, abstractmethod
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import Any, ClassVar

import torch
from tokenizers.decoders import DecodeStream
from torch import Tensor

from wat_pipeline.errors import InputError


@dataclass(frozen=True, eq=False)
class Features:
    """One picture as the language model reads it."""

    tokens: Tensor
    grid: tuple[int, int]
    """The rows and columns that the tokens cover."""


Parts = Sequence[str | Features]
"""One user turn."""


class Vlm(ABC):
    """Holds no state between calls, so any number of answers can be under way."""

    answer_cue: ClassVar[str] = "Answer:"
    """Opens a reply whose next token is an option's letter."""
    favours_letters: ClassVar[bool] = False
    """Whether its choice among lettered options leans on their order as much as on the pictures."""

    def __init__(self, model: Any, processor: Any) -> None:
        self.model = model
        self.processor = processor
        self._tokenizer = processor.tokenizer

    @abstractmethod
    def _encode_batch(self, jpegs: Sequence[bytes]) -> list[Features]: ...

    @abstractmethod
    def _placeholder(self, features: Features) -> str:
        """The text that the library's processor puts in place of one image token."""

    def _positions(self, ids: Tensor, pictures: Sequence[Features]) -> Tensor:
        return torch.arange(ids.shape[1], device=ids.device)[None]

    @torch.inference_mode()
    def encode(self, jpegs: Sequence[bytes]) -> list[Features]:
        size = 1 if self.model.device.type == "cpu" else 16  # One picture already fills a CPU's caches.
        return [features for at in range(0, len(jpegs), size) for features in self._encode_batch(jpegs[at : at + size])]

    @torch.inference_mode()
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

    def _prefill(self, parts: Parts, reply_start: str = "") -> tuple[Any, Tensor]:
        pictures = [part for part in parts if isinstance(part, Features)]
        content = [{"type": "text", "text": p} if isinstance(p, str) else {"type": "image"} for p in parts]
        chat = self.processor.apply_chat_template([{"role": "user", "content": content}], add_generation_prompt=True)
        text, *rest = chat.split(self.processor.image_token)
        text += "".join(self._placeholder(picture) + after for picture, after in zip(pictures, rest, strict=True))
        ids = self._ids(text + reply_start)
        if ids.shape[1] > (limit := self.model.config.get_text_config().max_position_embeddings):
            raise InputError(f"The question and its frames take {ids.shape[1]} tokens, but the model reads {limit}.")

        embeddings = self.model.get_input_embeddings()(ids)
        if pictures:
            tokens = torch.cat([picture.tokens.to(embeddings) for picture in pictures])
            embeddings[ids == self.model.config.image_token_id] = tokens
        positions = self._positions(ids, pictures)
        output = self.model(inputs_embeds=embeddings, position_ids=positions, logits_to_keep=1, use_cache=True)
        return output, positions

    def _ids(self, text: str) -> Tensor:
        return torch.tensor([self._tokenizer.encode(text, add_special_tokens=False)], device=self.model.device)
