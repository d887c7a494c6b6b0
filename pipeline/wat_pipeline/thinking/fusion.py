"""The learned step between a question and its search vector: z = q + A(q, short-term memory)."""

import math

from torch import Tensor, nn


class Fusion(nn.Module):
    """One cross-attention layer. Its output starts at zero, so until it is trained, z is q."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, num_heads=math.gcd(width, 8))
        nn.init.zeros_(self.attention.out_proj.weight)
        nn.init.zeros_(self.attention.out_proj.bias)

    def forward(self, question: Tensor, short_term: Tensor) -> Tensor:
        """[d] and [frames, d] to [d]."""
        context: Tensor = self.attention(question[None], short_term, short_term, need_weights=False)[0]
        return question + context[0]
