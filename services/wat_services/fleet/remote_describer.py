"""A keeper's describer: the encoders."""

import math
import time
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from wat_pipeline.watching.describers import Description
from wat_pipeline.watching.focus import Focus
from wat_services.fleet.dispatch import trace_carrier
from wat_services.fleet.handles import Handle, ray_errors
from wat_services.statuses import UnavailableError

_CHUNK = 16  # Several encoders can then share one keeper's frames.
_PATIENCE_S, _LAST_S, _TEXT_S = 240, 10, 15  # The group lets a keeper go 300 s without polling.


class RemoteDescriber:
    def __init__(self, encoder: Handle, tag: str) -> None:
        self._encoder = encoder
        self._give_up_at = math.inf
        self.tag = tag

    def give_up_soon(self) -> None:
        """For a keeper that is stopping, perhaps along with the encoders."""
        self._give_up_at = time.monotonic() + _LAST_S

    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        pictures = [(jpeg, bits.tobytes()) for jpeg, bits in zip(jpegs, focus, strict=True)]
        chunks = [pictures[at : at + _CHUNK] for at in range(0, len(pictures), _CHUNK)]
        sent = [(chunk, self._send(chunk)) for chunk in chunks]
        deadline = time.monotonic() + _PATIENCE_S
        try:
            vectors = np.concatenate([self._receive(chunk, response, deadline) for chunk, response in sent])
        except Exception:
            for _, response in sent:
                response.cancel()
            raise
        return [Description(vector) for vector in torch.from_numpy(vectors)]

    def embed(self, text: str) -> Tensor:
        with ray_errors("encoder"):
            return torch.tensor(self._encoder.embed.remote(text, trace_carrier()).result(timeout_s=_TEXT_S))

    def _send(self, chunk: list[tuple[bytes, bytes]]) -> Any:
        return self._encoder.describe.remote(chunk, trace_carrier())

    def _receive(self, chunk: list[tuple[bytes, bytes]], response: Any, deadline: float) -> Any:
        """If its encoder is lost, the chunk goes to another."""
        while time.monotonic() < min(deadline, self._give_up_at):
            try:
                with ray_errors("encoder"), suppress(TimeoutError):
                    return response.result(timeout_s=1)
            except UnavailableError:
                time.sleep(0.5)
                response = self._send(chunk)
        response.cancel()
        raise UnavailableError("No encoder has answered in time.")
