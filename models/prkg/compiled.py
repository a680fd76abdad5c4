"""Training's steps on the CPU. They give what `bags` gives, in far fewer passes through memory.

Import this module where it is used: numba takes a while to load, and scoring never needs it.
"""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgrec.models.arrays import Array
from kgrec.models.prkg import kernels
from kgrec.models.prkg.bags import LEAST_WEIGHT, Bags, RelationSums


def _arrays(*tensors: Tensor) -> list[Array]:
    return [tensor.detach().contiguous().numpy() for tensor in tensors]


class Collected(torch.autograd.Function):
    """The identity. Autograd reaches it after all its uses, which have added their gradients to the buffer.

    torch's own backward pass sorts each use's rows and gives each a zeroed [n, dim] tensor, which on a CPU costs
    more than the rest of a step.
    """

    @staticmethod
    def forward(context: Any, values: Tensor, buffer: Tensor) -> Tensor:
        context.buffer = buffer
        context.set_materialize_grads(False)
        return values.view_as(values)

    @staticmethod
    def backward(context: Any, other: Tensor | None) -> tuple[Tensor, None]:
        return context.buffer if other is None else context.buffer + other, None


@dataclass(frozen=True, eq=False)
class CompiledBags(Bags):
    buffer: Tensor = field(kw_only=True)
    """That of `vectors`, which must be `Collected`."""

    def _means(self, log_affinity: Tensor | None) -> Tensor:
        return _Means.apply(self, self.vectors, self.facts and self.facts.logits, log_affinity)

    def by_relation(self, n_relations: int) -> RelationSums:
        return CompiledRelationSums(**vars(super().by_relation(n_relations)))


class _Means(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, bags: CompiledBags, vectors: Tensor, logits: Any, log_affinity: Any) -> Tensor:
        table, rows, offsets, masses = _arrays(vectors, bags.rows, bags.offsets, bags.masses)
        pairs, attention, relations = rows[:0], masses[:0], offsets[:0]
        if bags.facts is not None:
            pairs, attention, relations = _arrays(bags.pairs, logits.exp(), bags.facts.relations)
        affinity = table[:0] if log_affinity is None else log_affinity.exp().numpy(force=True)
        shares = kernels.bag_shares(offsets, masses, pairs, attention, relations, affinity, LEAST_WEIGHT)
        starts, weights = bags.offsets[:-1].to(bags.rows), torch.from_numpy(shares)
        means = embedding_bag(bags.rows, vectors.detach(), starts, mode="sum", per_sample_weights=weights)
        context.arrays = (bags.buffer.numpy(), table, rows, offsets, shares, pairs, relations)
        context.shapes = (attention.shape, affinity.shape)
        context.save_for_backward(means)
        return means

    @staticmethod
    def backward(context: Any, of_means: Tensor) -> tuple[Tensor | None, ...]:
        buffer, table, rows, offsets, shares, pairs, relations = context.arrays
        means, incoming = _arrays(*context.saved_tensors, of_means)
        kernels.add_to_rows(buffer, rows, offsets, shares, incoming)
        of_logits, of_affinity = (of_means.new_zeros(shape) for shape in context.shapes)
        if len(of_logits):
            slopes = kernels.weight_slopes(table, rows, offsets, shares, means, incoming)
            kernels.add_slopes(offsets, slopes, pairs, of_logits.numpy(), relations, of_affinity.numpy())
        return None, None, *(each if len(each) else None for each in (of_logits, of_affinity))


@dataclass(frozen=True, eq=False)
class CompiledRelationSums(RelationSums):
    def _numerators(self, queries: Tensor, affinity: Tensor) -> Tensor:
        return _Numerators.apply(self, self.sums, queries, affinity)


class _Numerators(torch.autograd.Function):
    @staticmethod
    def forward(context: Any, slots: RelationSums, sums: Tensor, queries: Tensor, affinity: Tensor) -> Tensor:
        context.arrays = _arrays(sums @ queries.T, affinity.T, slots.owners, slots.relations)
        context.save_for_backward(sums, queries)
        numerators = sums.new_zeros(len(slots.totals), len(queries))
        kernels.personalised_sums(*context.arrays, *_arrays(numerators))
        return numerators

    @staticmethod
    def backward(context: Any, of_numerators: Tensor) -> tuple[None, Tensor, Tensor, Tensor]:
        (sums, queries), (terms, affinity, *_) = context.saved_tensors, context.arrays
        of_affinity = sums.new_zeros(affinity.shape)
        kernels.personalised_gradients(*context.arrays, *_arrays(of_numerators, of_affinity))
        of_terms = torch.from_numpy(terms)
        return None, of_terms @ queries, of_terms.T @ sums, of_affinity.T
