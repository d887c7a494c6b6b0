"""The learned step between a question and its search vector: z = q + A(q, short-term memory)."""

import math

from torch import Tensor, nn


class Fusion(nn.Module):
    """One cross-attention layer beside a linear map. Both start at zero, so until it is trained, z is q.

    Attention alone only mixes recent frames, and cannot point a question at anything that they do not show.
    """

    def __init__(self, width: int) -> None:
        super().__init__()
        self.attention = nn.MultiheadAttention(width, num_heads=math.gcd(width, 8))
        self.translation = nn.Linear(width, width, bias=False)
        for weight in (*self.attention.out_proj.parameters(), self.translation.weight):
            nn.init.zeros_(weight)

    def forward(self, question: Tensor, short_term: Tensor) -> Tensor:
        """[d] and [frames, d] to [d]."""
        length = question.norm()  # Descriptors are unit vectors, but a question's length depends on the model.
        context = self.attention(question[None] / length, short_term, short_term, need_weights=False)[0][0]
        fused: Tensor = self.translate(question) + length * context
        return fused

    def translate(self, question: Tensor) -> Tensor:
        """The part of z that is the same for every stream."""
        translated: Tensor = question + self.translation(question)
        return translated
