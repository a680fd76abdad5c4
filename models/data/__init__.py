"""What a model is given: rows to learn from, and users to score."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.graph import Graph


@dataclass(frozen=True, eq=False)
class Pairs:
    """Labelled (user, item) rows, sorted by user and then item."""

    users: Array
    items: Array
    labels: Array

    def __len__(self) -> int:
        return len(self.users)

    def where(self, keep: Array) -> "Pairs":
        return Pairs(self.users[keep], self.items[keep], self.labels[keep])

    def positives(self, shape: tuple[int, int]) -> csr_array:
        liked = self.where(self.labels == 1)
        return sparse_matrix(liked.users, liked.items, shape)


@dataclass(frozen=True, eq=False)
class Users:
    """A batch to score. A user's scores never depend on who else is in it."""

    rows: Array
    """[batch]: each user's row in training, or -1 for a newcomer, who is known by history alone."""
    history: csr_array
    """[batch, n_items] float32 ones. It may be empty, or hold more or less than training saw."""

    def __len__(self) -> int:
        return len(self.rows)


@dataclass(frozen=True, eq=False)
class TrainingData:
    """All that fitting may see. Gate and test rows are not in it."""

    graph: Graph
    positives: csr_array
    """[n_users, n_items] float32 ones. Every user has at least one; an item may have none."""
    ratings: csr_array
    """[n_users, n_items] training rating values, those under the threshold included; 1 where none was given."""
    negatives: Pairs
    """The stored training negatives. They leak test labels, so no input feature may derive from them."""
    valid: Pairs | None
    """Rows for stopping, tuning and blending. None in a refit."""

    @property
    def n_users(self) -> int:
        return int(self.positives.shape[0])

    @property
    def n_items(self) -> int:
        return self.graph.n_items

    @cached_property
    def item_counts(self) -> Array:
        """[n_items]: training positives of each item."""
        return np.bincount(self.positives.indices, minlength=self.n_items)

    def users(self, rows: Array) -> Users:
        return Users(rows, self.positives[rows])
