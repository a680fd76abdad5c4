"""Training rows in batches, with their negatives."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.data import TrainingData
from kgrec.models.errors import KgrecError
from kgrec.models.training.settings import Loss, TrainingSettings
from kgrec.models.training.tensors import indices

SHARED_NEGATIVES = 512
REPLAYED = 0.3
"""In a warm refit: the rows that the twin has seen, for each that it has not."""
HIDDEN_SHARE = 0.2
"""The most of a user's positives that one query may have as targets, unless that is less than one."""


@dataclass(frozen=True, eq=False)
class Batch:
    """Each row is one user with some items of its own, and the items that all rows share."""

    users: Tensor
    """[batch]"""
    items: Tensor
    """[batch, own]. Column 0 is the row's target; the others are negatives."""
    shared: Tensor
    """[n_shared] negatives. Empty except under the softmax with fresh negatives."""
    labels: Tensor
    """[batch] float32: the target's label. It is 0 only for a stored negative under cross-entropy."""
    weights: Tensor
    """[n_queries, own + n_shared - 1]: each negative's weight in the loss, 0 where the user likes it."""
    queries: Tensor
    """[batch]: each row's query, ascending. It is the row's number, unless `Appetite.targets_per_query` is raised."""

    @property
    def candidates(self) -> Tensor:
        """[batch, own + n_shared]: every item to score, for networks that score pair by pair."""
        return torch.cat([self.items, self.shared.expand(len(self.users), -1)], 1)

    def inner_products(self, user_vectors: Tensor, item_vectors: Callable[[Tensor], Tensor]) -> Tensor:
        """The scores of `candidates`, from [batch, dim] user vectors and a map from [n] items to [n, dim]."""
        vectors = item_vectors(torch.cat([self.items.reshape(-1), self.shared]))
        own, shared = vectors.split([self.items.numel(), len(self.shared)])
        scores = (own.view(*self.items.shape, -1) * user_vectors[:, None]).sum(2)
        return torch.cat([scores, user_vectors @ shared.T], 1) if len(shared) else scores


def run_starts(users: Array, longest: Array) -> Array:
    """Where runs begin, when the neighbouring rows of user `u` are cut into runs of `longest[u]`."""
    firsts = np.flatnonzero(np.diff(users, prepend=-1))
    ranks = np.arange(len(users)) - np.repeat(firsts, np.diff(firsts, append=len(users)))
    return np.flatnonzero(ranks % longest[users] == 0)


class Appetite(NamedTuple):
    """What a model asks of its batches, besides its settings."""

    own_negatives: int = 1
    shared_negatives: int = SHARED_NEGATIVES
    """Those two are what `n_negatives = "auto"` means."""
    targets_per_query: int = 1
    """With shared negatives: the most rows of one user that `Network.own_and_shared` answers with one query."""


PLAIN = Appetite()


class Batches:
    """Deals out the training rows. Only the generator that it is handed decides what is drawn."""

    def __init__(
        self,
        data: TrainingData,
        settings: TrainingSettings,
        loss: Loss,
        device: torch.device,
        appetite: Appetite = PLAIN,
        seed: int = 0,
        is_unseen: Array | None = None,
    ) -> None:
        """`is_unseen` flags the entries of `data.positives` that a warm refit dwells on."""
        self.device, self.seed, self.is_unseen = device, seed, is_unseen
        own_negatives, shared_negatives, targets_per_query = appetite
        self.n_items = data.n_items
        self.positives = positives = data.positives
        self.users, self.items = entry_rows(positives), positives.indices
        self.labels = np.ones(positives.nnz, np.float32)
        stored = settings.negatives == "stored"
        if stored and not len(data.negatives):
            raise KgrecError('negatives = "stored", but the training part has none. Set negatives = "fresh".')

        is_shared = loss == "softmax" and not stored
        n_negatives = settings.n_negatives
        n_negatives = (shared_negatives if is_shared else own_negatives) if n_negatives == "auto" else n_negatives
        self.n_own, self.n_shared = (0, n_negatives) if is_shared else (n_negatives, 0)
        self.stored = None
        if stored and loss == "bce":
            self.n_own = 0
            self.users = np.concatenate([self.users, data.negatives.users])
            self.items = np.concatenate([self.items, data.negatives.items])
            self.labels = np.pad(self.labels, (0, len(data.negatives)))
        elif stored:
            self.stored = sparse_matrix(data.negatives.users, data.negatives.items, positives.shape)
        elif is_shared:
            # Popular items hold most of the softmax's mass, so drawing them more often lowers its variance.
            appeal = np.sqrt(data.item_counts + 1.0)
            self.proposal = appeal / appeal.sum()
            self.cumulative, self._columns = np.cumsum(self.proposal)[:-1], np.full(self.n_items, -1, np.int32)
        else:
            places = np.arange(positives.nnz) - positives.indptr[self.users]
            self.unliked_before = self.users * self.n_items + positives.indices - places

        n_rows = len(self.users)
        self.pass_rows = n_rows = (
            n_rows if is_unseen is None else min(n_rows, math.ceil((1 + REPLAYED) * is_unseen.sum()))
        )
        self.epoch_rows = n_rows if settings.epoch_rows == "all" else min(n_rows, settings.epoch_rows)
        self.epochs_per_pass, self._pass = math.ceil(n_rows / max(self.epoch_rows, 1)), (-1, np.empty(0))
        self.longest_runs = None
        if is_shared and targets_per_query > 1:
            self.longest_runs = (HIDDEN_SHARE * np.diff(positives.indptr)).astype(np.int32).clip(1, targets_per_query)

    def epoch(self, batch_size: int, random: np.random.Generator, number: int = 1) -> Iterator[Array]:
        """The row numbers of each batch, in order, so that one user's rows are neighbours.

        Epochs that are shorter than the data take turns at one shuffle of it, so every row has its turn.
        """
        if self.epochs_per_pass == 1:
            rows = self._shuffled(random)
        else:
            lap, turn = divmod(number - 1, self.epochs_per_pass)
            if self._pass[0] != lap:
                self._pass = lap, self._shuffled(np.random.default_rng([self.seed, 0, lap + 1]))
            rows = self._pass[1].take(np.arange(self.epoch_rows) + turn * self.epoch_rows, mode="wrap")
        return (np.sort(rows[start : start + batch_size]) for start in range(0, len(rows), batch_size))

    def _shuffled(self, random: np.random.Generator) -> Array:
        """The rows of one pass, with those that may share a query side by side."""
        rows = np.arange(len(self.users), dtype=np.int32)
        if self.is_unseen is not None:
            replayed = random.choice(rows[~self.is_unseen], self.pass_rows - self.is_unseen.sum(), replace=False)
            rows = np.sort(np.r_[rows[self.is_unseen], replayed])
        if self.longest_runs is None:
            return rows[random.choice(len(rows), len(rows), replace=False)]
        users = self.users[rows]
        starts = run_starts(users, self.longest_runs)
        order = random.permutation(len(starts))
        sizes = np.diff(starts, append=len(rows))[order]
        rows = rows[np.argsort(users + random.random(len(rows)) / 2, kind="stable")]
        return rows[np.repeat(starts[order] - np.cumsum(sizes) + sizes, sizes) + np.arange(len(rows))]

    def batch(self, rows: Array, random: np.random.Generator) -> Batch:
        users, items, shared = self.users[rows], self.items[rows, None], np.empty(0)
        weights, firsts = np.empty((len(rows), 0)), np.arange(len(rows))
        if self.longest_runs is not None:
            firsts = run_starts(users, self.longest_runs)
        if self.n_shared:
            shared, weights = self._shared_negatives(users[firsts], random)
        elif self.n_own:
            negatives, exist = self._own_negatives(users[:, None], random)
            items, weights = np.hstack([items, negatives]), np.repeat(exist / self.n_own, self.n_own, 1)
        return Batch(
            users=indices(users, self.device),
            items=indices(items, self.device),
            shared=indices(shared, self.device),
            labels=torch.from_numpy(self.labels[rows]).to(self.device),
            weights=torch.from_numpy(weights).to(self.device, torch.float32),
            queries=indices(np.repeat(np.arange(len(firsts)), np.diff(firsts, append=len(rows))), self.device),
        )

    def _own_negatives(self, users: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """[batch, n_own] items, and [batch, 1] whether the user has any negative to draw."""
        source = self.positives if self.stored is None else self.stored
        starts = source.indptr[users]
        counts = source.indptr[users + 1] - starts
        choices = self.n_items - counts if self.stored is None else counts
        picks = (random.random((len(users), self.n_own)) * choices).astype(np.int64)
        if self.stored is not None:
            return source.indices.take(starts + picks, mode="clip"), choices > 0
        # The k-th unliked item is k plus the likes that come before it, so no draw is ever rejected.
        skipped = np.searchsorted(self.unliked_before, users * self.n_items + picks, "right") - starts
        return np.minimum(picks + skipped, self.n_items - 1), choices > 0

    def _shared_negatives(self, users: Array, random: np.random.Generator) -> tuple[Array, Array]:
        """Items, and [batch, items] weights under which a sum over them estimates the sum over all negatives."""
        from kgrec.models.training.kernels import unless_liked

        if self.n_shared >= self.n_items:
            items, weights = np.arange(self.n_items), np.ones(self.n_items)
        else:
            draws = np.searchsorted(self.cumulative, random.random(self.n_shared))
            items, counts = np.unique(draws, return_counts=True)
            weights = counts / (self.n_shared * self.proposal[items])
        liked = self.positives.indptr, self.positives.indices
        return items, unless_liked(*liked, users, items, weights.astype(np.float32), self._columns)
