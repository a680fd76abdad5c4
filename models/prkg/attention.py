"""The knowledge-aware attention network (eq. 7)."""

from torch import Tensor, nn


class Attention(nn.Module):
    """pi(h, r) = sigmoid(W2 relu(W1 relu(W0 [h; r] + b0) + b1) + b2)."""

    def __init__(self, dim: int, width: int) -> None:
        super().__init__()
        self.first, self.second, self.last = nn.Linear(2 * dim, width), nn.Linear(width, width), nn.Linear(width, 1)
        for layer in (self.first, self.second, self.last):
            nn.init.xavier_uniform_(layer.weight)
            nn.init.zeros_(layer.bias)

    def forward(self, vectors: Tensor, heads: Tensor, relations: Tensor, relation_table: Tensor) -> Tensor:
        """[n], for [n] rows of `vectors` and of `relation_table`. Each half of W0 is applied once per row."""
        head_half, relation_half = self.first.weight.chunk(2, 1)
        by_head, by_relation = vectors @ head_half.T, self.first.bias.addmm(relation_table, relation_half.T)
        hidden = by_relation.index_select(0, relations).add_(by_head.index_select(0, heads)).relu_()
        return (self.second(hidden).relu_() @ self.last.weight[0] + self.last.bias).sigmoid()
