"""A trained `sasrec`, as scoring needs it."""

from threading import Lock
from typing import NamedTuple

import numpy as np
import torch
from pandas.util import hash_array
from scipy.sparse import csr_array
from torch import Tensor, nn

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.data.queries import Allowed, Lists, Users
from kgrec.models.numerics.index import VectorIndex, is_large
from kgrec.models.sequence.items import familiarity, periods_of
from kgrec.models.sequence.settings import Plan, SasRecSettings
from kgrec.models.sequence.transformer import Inputs, Queries, Transformer
from kgrec.models.sequence.windows import Windows, next_moments, reordered
from kgrec.models.training.tensors import indices

EVENTS_PER_PASS = 4096
"""It bounds the memory that attention takes."""
EXACT_TERMS, SAMPLED_TERMS = 24, 4096

_indexing = Lock()


class _Indexed(NamedTuple):
    source: Tensor
    items: VectorIndex
    """Of each item's vector and its last trend."""
    sample: Array
    """Items at ever longer steps down the trend."""
    weights: Array
    """How many items each of the sample stands for."""


class Scorer(nn.Module):
    """The transformer, and what it needs of each item. Training or loading fills the buffers."""

    vectors: Tensor
    """[n_items, dim]: zeros for an item with no training event and no fact."""
    fact_vectors: Tensor
    """[n_items, dim]: the share of `vectors` that facts give."""
    is_known: Tensor
    """[n_items]: whether an item has a vector."""
    period_starts: Tensor
    trends: Tensor
    """[periods, n_items]"""
    repeats: Tensor
    """Whether the model learned how users come back for items."""
    _kept: _Indexed | None = None

    def __init__(self, settings: SasRecSettings, plan: Plan) -> None:
        super().__init__()
        self.order, self.window = plan.order, plan.window
        self.transformer = Transformer(settings, plan)
        for name in ("vectors", "fact_vectors", "is_known", "period_starts", "trends", "repeats"):
            self.register_buffer(name, torch.empty(0))
        self.requires_grad_(False).eval()

    def queries(self, users: Users) -> Queries:
        """One for each user: from their latest window or, where order means nothing, the mean over all windows."""
        device = self.vectors.device
        events = users.events.where(self.is_known.numpy(force=True)[users.events.items])
        starts, ends = events.offsets[:-1], events.offsets[1:]
        if self.order:
            starts, moments = np.maximum(starts, ends - self.window), next_moments(events, users.moments)
        else:
            # By a hash, so that neither the order given nor the order of the ids counts.
            events = reordered(events, hash_array(events.items.astype(np.int64)) / 2.0**65)
            moments = events.times
        vectors = self.vectors.new_zeros(len(users), self.vectors.shape[1])
        gates = self.transformer.gates.bias.repeat(len(users), 1)
        gates[indices(np.flatnonzero(ends > starts), device)] = 0
        for windows in Windows.covering(starts, ends, self.window).in_batches(EVENTS_PER_PASS):
            packing, owners = windows.packed(), events.users[windows.starts]
            found = self.transformer(
                self.vectors[indices(packing.grid(events.items[windows.places]), device)],
                Inputs.of(events, moments, packing, device),
                indices(packing.slots[np.cumsum(windows.sizes) - 1], device),
            )
            shares = torch.from_numpy(windows.sizes / (ends - starts)[owners]).to(vectors)[:, None]
            vectors.index_add_(0, indices(owners, device), found.vectors * shares)
            gates.index_add_(0, indices(owners, device), found.gates * shares)
        return Queries(vectors, gates)

    def score_items(self, users: Users) -> Tensor:
        """[batch, n_items]"""
        (vectors, gates), device = self.queries(users), self.vectors.device
        scores = self.trends.index_select(0, self._periods(users)).mul_(gates[:, :1]).addmm_(vectors, self.vectors.T)
        if self.repeats:
            had = _familiarities(users)
            rows = indices(entry_rows(had), device)
            scores[rows, indices(had.indices, device)] += gates[rows, 1] * torch.from_numpy(had.data).to(device)
        return scores

    def score_candidates(self, users: Users, items: Array) -> Tensor:
        """[batch, places]"""
        (vectors, gates), columns = self.queries(users), indices(items, self.vectors.device)
        scores = (self.vectors[columns] @ vectors[:, :, None])[..., 0]
        scores.addcmul_(gates[:, :1], self.trends[self._periods(users)[:, None], columns])
        if self.repeats and items.size:
            had = _familiarities(users)[np.arange(len(users))[:, None], items].toarray()
            scores.addcmul_(gates[:, 1:], torch.from_numpy(had).to(scores.device))
        return scores

    def is_current(self, users: Users) -> Array:
        """[batch] flags: who asks in the last period, as everybody does in service and under a split by time."""
        return (self._periods(users) == len(self.trends) - 1).numpy(force=True)

    def retrieve(self, users: Users, k: int, allowed: Allowed, queries: Queries | None = None) -> Lists:
        """For users who are current."""
        queries, index = queries or self.queries(users), self._indexed().items

        def by_products(allowed: Allowed) -> Lists:
            return allowed.best_products(index, _with_trend(queries), k)

        if not self.repeats or allowed.bars_all(users.history):
            return by_products(allowed)
        own = users.history.copy()
        own.data = self._pair_scores(users, queries, entry_rows(own), own.indices)
        return allowed.best_with_own(own, by_products, k)

    def estimated_log_probabilities(self, users: Users, positions: Array, items: Array) -> Array:
        """For users who are current. The softmax's sum is exact over their best items, and sampled over the rest."""
        queries, (_, index, sample, weights) = self.queries(users), self._indexed()
        best = self.retrieve(users, EXACT_TERMS, Allowed(csr_array(users.history.shape)), queries).scores
        sampled = _with_trend(queries) @ index.vectors[sample].T - best[:, :1]
        sampled[sampled > best[:, -1:] - best[:, :1] - 1e-4] = -np.inf
        totals = np.exp(best - best[:, :1]).sum(1) + np.exp(sampled) @ weights
        return self._pair_scores(users, queries, positions, items) - (best[:, 0] + np.log(totals))[positions]

    def _pair_scores(self, users: Users, queries: Queries, positions: Array, items: Array) -> Array:
        """For users who are current."""
        scores = self._indexed().items.products(_with_trend(queries)[positions], items[:, None])[:, 0]
        if self.repeats and len(items):
            scores += queries.gates.numpy(force=True)[positions, 1] * _familiarities(users)[positions, items]
        return scores

    def _indexed(self) -> _Indexed:
        """It is made again when training has replaced the vectors."""
        with _indexing:
            if self._kept is None or self._kept.source is not self.vectors:
                n_items, trend = len(self.vectors), self.trends[-1]
                typical = _with_trend(self.queries(Users.made_up(n_items))) if is_large(n_items) else None
                index = VectorIndex(torch.cat([self.vectors, trend[:, None]], 1).numpy(force=True), typical)
                bounds = np.unique(np.r_[0, np.geomspace(1, n_items, SAMPLED_TERMS).round().astype(np.int64)])
                sample = np.argsort(-trend.numpy(force=True), kind="stable")[bounds[:-1]]
                self._kept = _Indexed(self.vectors, index, sample, np.diff(bounds).astype(np.float32))
            return self._kept

    def _periods(self, users: Users) -> Tensor:
        return indices(periods_of(users.moments, self.period_starts.numpy(force=True)), self.vectors.device)


def _with_trend(queries: Queries) -> Array:
    return torch.cat([queries.vectors, queries.gates[:, :1]], 1).numpy(force=True)


def _familiarities(users: Users) -> csr_array:
    had = users.events.matrix(users.n_items, np.ones(len(users.events.items)))
    had.data = familiarity(had.data)
    return had
