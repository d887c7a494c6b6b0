import math

import pytest
import torch

from wat_training.learning import racl

TAU = 0.07


def cosine(a, b):
    return float(a @ b / a.norm() / b.norm())


def info_nce(anchor, positive, negatives):
    wanted = math.exp(cosine(anchor, positive) / TAU)
    return -math.log(wanted / (wanted + sum(math.exp(cosine(anchor, negative) / TAU) for negative in negatives)))


@pytest.fixture
def batch():
    """The second has an empty long-term memory, and the last two are about one video."""
    torch.manual_seed(0)
    shapes = [(3, 5, 0), (1, 0, 1), (4, 2, 2), (2, 6, 2)]
    return [racl.Contrast(torch.randn(16), torch.randn(p, 16), torch.randn(o, 16), video) for p, o, video in shapes]


def test_the_published_form_matches_its_formula(batch):
    positive = torch.cat([sample.positives for sample in batch]).mean(0)
    rolled = [torch.cat([positive[-shift:], positive[:-shift]]) for shift in range(1, racl.ROLLS + 1)]
    losses = [info_nce(s.anchor, positive, rolled + ([s.others.mean(0)] if len(s.others) else [])) for s in batch]
    assert float(racl.published(batch, TAU)) == pytest.approx(sum(losses) / 4, rel=1e-5)


def test_the_grounded_form_matches_its_formula(batch):
    losses = [
        info_nce(
            s.anchor, s.positives.mean(0), [*s.others, *(t.positives.mean(0) for t in batch if t.video != s.video)]
        )
        for s in batch
    ]
    assert float(racl.grounded(batch, TAU)) == pytest.approx(sum(losses) / 4, rel=1e-5)
