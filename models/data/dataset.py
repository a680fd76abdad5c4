"""A split data set in dense numbers, and the views of it that fitting and evaluation may take."""

from dataclasses import dataclass
from enum import IntEnum
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, sparse_matrix
from kgrec.models.data import Pairs, TrainingData
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.vocabulary import Vocabulary

LOW_RATING = -1
"""The label of a rating under the threshold: neither a positive nor a negative."""


class Part(IntEnum):
    """In the order in which they come into use: ranking for one part hides the positives before it."""

    TRAIN = 0
    VALID = 1
    GATE = 2
    TEST = 3


class Seen(IntEnum):
    """The values in a history matrix."""

    TRAINING_POSITIVE = 1
    LATER_POSITIVE = 2
    LOW_RATING = 3


@dataclass(frozen=True, eq=False)
class Dataset:
    """Users with a training positive come first, so no held-out row can change their numbers."""

    users: Vocabulary
    n_warm_users: int
    """Users with a training positive. Only they are trained on and evaluated."""
    n_liking_users: int
    """Users with a positive in any part. A refit trains on them."""
    catalogue: Catalogue
    rows: Pairs
    ratings: Array
    """Per row, float32: NaN for a sampled negative and where the file gives no value."""
    parts: Array

    @property
    def shape(self) -> tuple[int, int]:
        return self.n_warm_users, len(self.catalogue.items)

    def pairs(self, part: Part) -> Pairs:
        """The labelled rows of a part, for warm users."""
        rows = self.rows
        return rows.where((self.parts == part) & (rows.labels != LOW_RATING) & (rows.users < self.n_warm_users))

    def positives_before(self, part: Part) -> csr_array:
        return self.rows.where((self.parts < part) & (self.rows.users < self.n_warm_users)).positives(self.shape)

    @cached_property
    def training(self) -> TrainingData:
        return self._training_data(self.parts == Part.TRAIN, self.n_warm_users, self.pairs(Part.VALID))

    def everything(self) -> TrainingData:
        """All rows as training rows, for the refit."""
        return self._training_data(np.ones(len(self.rows), bool), self.n_liking_users, None)

    def history(self) -> csr_array:
        """[all users, n_items] int8 `Seen` values: all that each user has consumed."""
        liked = self.rows.labels == 1
        seen = np.where(self.parts == Part.TRAIN, Seen.TRAINING_POSITIVE, Seen.LATER_POSITIVE)
        seen = np.where(liked, seen, Seen.LOW_RATING).astype(np.int8)
        keep = liked | self._rated
        shape = (len(self.users), len(self.catalogue.items))
        return sparse_matrix(self.rows.users[keep], self.rows.items[keep], shape, seen[keep])

    @property
    def _rated(self) -> Array:
        return ~np.isnan(self.ratings) | (self.rows.labels == LOW_RATING)

    def _training_data(self, chosen: Array, n_users: int, valid: Pairs | None) -> TrainingData:
        chosen = chosen & (self.rows.users < n_users)
        shape = (n_users, len(self.catalogue.items))
        rated = chosen & ((self.rows.labels == 1) | self._rated)
        values = np.nan_to_num(self.ratings[rated], nan=1.0)
        return TrainingData(
            graph=self.catalogue.graph,
            positives=self.rows.where(chosen).positives(shape),
            ratings=sparse_matrix(self.rows.users[rated], self.rows.items[rated], shape, values),
            negatives=self.rows.where(chosen & (self.rows.labels == 0)),
            valid=valid,
        )


def build_dataset(user_ids: list[str], catalogue: Catalogue, rows: Pairs, ratings: Array, parts: Array) -> Dataset:
    """Order users and rows, so that the order of the input leaves no trace. `rows.users` index `user_ids`."""
    liked = rows.labels == 1
    group = np.full(len(user_ids), 2)
    group[rows.users[liked]] = 1
    group[rows.users[liked & (parts == Part.TRAIN)]] = 0
    by_id = np.array(sorted(range(len(user_ids)), key=user_ids.__getitem__), np.int64)
    user_order = by_id[np.argsort(group[by_id], kind="stable")]
    users = np.argsort(user_order).astype(np.int32)[rows.users]
    order = np.argsort(users.astype(np.int64) * len(catalogue.items) + rows.items)
    return Dataset(
        users=Vocabulary(user_ids[number] for number in user_order),
        n_warm_users=int((group == 0).sum()),
        n_liking_users=int((group < 2).sum()),
        catalogue=catalogue,
        rows=Pairs(users[order], rows.items[order].astype(np.int32), rows.labels[order].astype(np.int8)),
        ratings=ratings[order].astype(np.float32),
        parts=parts[order].astype(np.int8),
    )
