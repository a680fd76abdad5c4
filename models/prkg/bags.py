"""Weighted sets of vectors, and their means under each user's relation weights (eq. 8-10 and 15)."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgrec.models.training.tensors import distinct

LEAST_WEIGHT = 1e-18
"""A set that weighs less counts as empty."""


def ratio(sums: Tensor, totals: Tensor) -> Tensor:
    """`sums / totals`, where an empty set's 0 / 0 is 0."""
    return sums / totals.masked_fill(totals < LEAST_WEIGHT, 1)


@dataclass(frozen=True, eq=False)
class AttendedPairs:
    """The (head, relation) pairs through which entries are reached."""

    logits: Tensor
    """[pairs]: pi(h, r)."""
    relations: Tensor


@dataclass(frozen=True, eq=False)
class Bags:
    """One bag per owner. Owner `i` has the entries `offsets[i]:offsets[i + 1]`.

    An entry weighs its mass, times exp(pi(h, r)) past hop 0, times exp(g(u, r)) if the bag is personalised.
    """

    offsets: Tensor
    rows: Tensor
    """[entries]: rows of `vectors`."""
    masses: Tensor
    vectors: Tensor
    pairs: Tensor
    """[entries]: places in `facts`. Unused without them."""
    facts: AttendedPairs | None = None
    personalised: bool = False

    def __len__(self) -> int:
        return len(self.offsets) - 1

    @cached_property
    def owners(self) -> Tensor:
        return torch.repeat_interleave(self.offsets.diff())

    @cached_property
    def weights(self) -> Tensor:
        return self.masses if self.facts is None else self.masses * self.facts.logits.exp().index_select(0, self.pairs)

    @cached_property
    def relations(self) -> Tensor:
        assert self.facts is not None, "hop 0 has no relations"
        return self.facts.relations.index_select(0, self.pairs)

    def totals(self) -> Tensor:
        return self._sums(self.weights)

    def means(self, log_affinity: Tensor | None = None) -> Tensor:
        """[owners, dim]. `log_affinity` is [owners, n_relations]: g(u, r) for the user who sees each owner."""
        return self._means(log_affinity if self.personalised else None)

    def _means(self, log_affinity: Tensor | None) -> Tensor:
        weights = self.weights
        if log_affinity is not None:
            places = self.owners * log_affinity.shape[1] + self.relations
            weights = weights * log_affinity.exp().reshape(-1).index_select(0, places)
        starts = self.offsets[:-1].to(self.rows)
        sums = embedding_bag(self.rows, self.vectors, starts, mode="sum", per_sample_weights=weights)
        return ratio(sums, self._sums(weights)[:, None])

    def _sums(self, weights: Tensor) -> Tensor:
        return weights.new_zeros(len(self)).index_add(0, self.owners, weights)

    def take(self, owners: Tensor) -> Self:
        starts = self.offsets[owners]
        sizes = self.offsets[owners + 1] - starts
        offsets = torch.cat([sizes.new_zeros(1), sizes.cumsum(0)])
        entries = torch.repeat_interleave(starts - offsets[:-1], sizes)
        return self._with_entries(offsets, entries + torch.arange(len(entries), device=entries.device))

    def span(self, start: int, stop: int) -> Self:
        if start == 0 and stop >= len(self):
            return self
        offsets = self.offsets[start : stop + 1]
        return self._with_entries(offsets - offsets[0], slice(int(offsets[0]), int(offsets[-1])))

    def emptied(self) -> Self:
        return replace(self._with_entries(torch.zeros_like(self.offsets), slice(0)), facts=None, personalised=False)

    def _with_entries(self, offsets: Tensor, entries: Tensor | slice) -> Self:
        rows, masses, pairs = (
            column[entries] if isinstance(entries, slice) else column.index_select(0, entries)
            for column in (self.rows, self.masses, self.pairs)
        )
        return replace(self, offsets=offsets, rows=rows, masses=masses, pairs=pairs)

    def by_relation(self, n_relations: int) -> "RelationSums":
        keys, size = self.owners * n_relations + self.relations, len(self) * n_relations
        totals = self.weights.new_zeros(size).index_add(0, keys, self.weights)
        keys, slots = distinct(keys, size)
        slots, order = torch.sort(slots, stable=True)
        merged = self._with_entries(torch.searchsorted(slots, torch.arange(len(keys) + 1, device=keys.device)), order)
        sums = merged.means() * totals[keys, None]
        return RelationSums(keys // n_relations, keys % n_relations, sums, totals.view(len(self), n_relations))


@dataclass(frozen=True, eq=False)
class RelationSums:
    """Personalised bags with one slot per owner and relation: the form in which many users can see them at once.

    An `affinity` is [users, n_relations] and holds exp(g(u, r)).
    """

    owners: Tensor
    """[slots], in order."""
    relations: Tensor
    sums: Tensor
    """[slots, dim]: weighted sums of vectors."""
    totals: Tensor
    """[owners, n_relations]: sums of weights."""

    def span(self, start: int, stop: int) -> Self:
        if start == 0 and stop >= len(self.totals):
            return self
        slots = slice(*torch.searchsorted(self.owners, self.owners.new_tensor([start, stop])).tolist())
        return type(self)(self.owners[slots] - start, self.relations[slots], self.sums[slots], self.totals[start:stop])

    def inner_products(self, queries: Tensor, affinity: Tensor) -> Tensor:
        """[owners, users]: each user's query times each personalised mean, as a ratio of two matrix products."""
        return ratio(self._numerators(queries, affinity), self.totals @ affinity.T)

    def _numerators(self, queries: Tensor, affinity: Tensor) -> Tensor:
        terms = (self.sums @ queries.T) * affinity.T.contiguous().index_select(0, self.relations)
        return terms.new_zeros(len(self.totals), len(queries)).index_add_(0, self.owners, terms)

    def means(self, affinity: Tensor) -> Tensor:
        """[owners, users, dim]"""
        sums = self.sums.new_zeros(*self.totals.shape, self.sums.shape[1])
        sums[self.owners, self.relations] = self.sums
        return ratio(affinity @ sums, (self.totals @ affinity.T)[:, :, None])

    def shares(self, affinity: Tensor) -> Tensor:
        """[owners, n_relations]: how one user's attention divides within each bag."""
        return ratio(self.totals * affinity, self.totals @ affinity.T)
