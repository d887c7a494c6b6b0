"""Retrieval Alignment Contrastive Learning: InfoNCE on cosine similarity, in its two forms."""

from collections.abc import Sequence
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn.functional import normalize

from wat_training.learning import team

ROLLS = 8  # The paper does not say how many permuted copies it makes.


@dataclass(frozen=True)
class Contrast:
    """What one sample brings to the loss."""

    anchor: Tensor
    positives: Tensor
    """Descriptors, [frames, d]."""
    others: Tensor
    """A random sample of its long-term memory, which may be empty."""
    video: int


def published(batch: Sequence[Contrast], temperature: float) -> Tensor:
    """One positive for the whole batch, against rolled copies of it and the mean of each sample's `others`."""
    positive = team.gather(torch.stack([sample.positives.sum(0) for sample in batch])).sum(0)
    rolled = torch.stack([positive.roll(shift) for shift in range(1, ROLLS + 1)])
    losses = []
    for sample in batch:
        memory = sample.others.mean(0, keepdim=True) if len(sample.others) else sample.others
        losses.append(_info_nce(sample.anchor, positive, torch.cat([rolled, memory]), temperature))
    return torch.stack(losses).mean()


def grounded(batch: Sequence[Contrast], temperature: float) -> Tensor:
    """Each sample's own positive, against its `others` and the positives of the batch's other videos.

    Another question about the same video may rest on the same frames, so its positive is no negative.
    """
    positives = torch.stack([sample.positives.mean(0) for sample in batch])
    everyones = team.gather(positives)
    videos = team.gather(torch.tensor([sample.video for sample in batch], device=positives.device))
    losses = [
        _info_nce(sample.anchor, positive, torch.cat([everyones[videos != sample.video], sample.others]), temperature)
        for sample, positive in zip(batch, positives, strict=True)
    ]
    return torch.stack(losses).mean()


def _info_nce(anchor: Tensor, positive: Tensor, negatives: Tensor, temperature: float) -> Tensor:
    similarities = normalize(torch.cat([positive[None], negatives])) @ normalize(anchor, dim=0)
    return -(similarities / temperature).log_softmax(0)[0]
