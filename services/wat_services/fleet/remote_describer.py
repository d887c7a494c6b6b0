"""A keeper's describer: the encoders."""

from collections.abc import Sequence

import numpy as np
import torch
from tenacity import retry, retry_if_exception_type, stop_after_delay, wait_fixed
from torch import Tensor

from wat_pipeline.watching.describers import Description
from wat_pipeline.watching.focus import Focus
from wat_services.fleet.dispatch import trace_carrier
from wat_services.fleet.handles import Handle, ray_errors
from wat_services.statuses import UnavailableError

_CHUNK = 16  # Several encoders can then share one keeper's frames.
_CHUNK_S, _TEXT_S = 120, 15


class RemoteDescriber:
    def __init__(self, encoder: Handle, tag: str) -> None:
        self._encoder = encoder
        self.tag = tag

    @retry(
        retry=retry_if_exception_type(UnavailableError), stop=stop_after_delay(60), wait=wait_fixed(0.5), reraise=True
    )
    def describe(self, jpegs: Sequence[bytes], focus: Sequence[Focus]) -> list[Description]:
        pictures, carrier = [(jpeg, bits.tobytes()) for jpeg, bits in zip(jpegs, focus, strict=True)], trace_carrier()
        responses = [
            self._encoder.describe.remote(pictures[at : at + _CHUNK], carrier) for at in range(0, len(pictures), _CHUNK)
        ]
        try:
            with ray_errors("encoder"):
                vectors = np.concatenate([response.result(timeout_s=_CHUNK_S) for response in responses])
        except Exception:
            for response in responses:
                response.cancel()
            raise
        return [Description(vector) for vector in torch.from_numpy(vectors)]

    def embed(self, text: str) -> Tensor:
        with ray_errors("encoder"):
            return torch.tensor(self._encoder.embed.remote(text, trace_carrier()).result(timeout_s=_TEXT_S))
