"""Held-out rows as questions and their right answers."""

from dataclasses import dataclass, replace

import numpy as np
from pandas.util import hash_array
from scipy.sparse import csr_array

from kgrec.models.arrays import Array, entry_rows
from kgrec.models.data.interactions import NO_PAIRS, Interactions, Pairs
from kgrec.models.data.queries import Editions, Users


@dataclass(frozen=True, eq=False)
class Holdout:
    """One query for each user who is asked."""

    numbers: Array
    """[n]: those users, ascending."""
    users: Users
    past: Interactions
    """All that each had done when asked, dislikes included. It decides what their list may not hold."""
    repeats: bool
    """Whether these lists may hold what their users had."""
    targets: csr_array
    """[n, n_items] ones: what each went on to like, of the items that their list may hold. A row may be empty."""
    n_unreachable: int
    """The held-out likes that no list could hold, and that are therefore no targets."""
    pairs: Pairs = NO_PAIRS
    """The click protocol's rows, by `numbers`."""

    def __len__(self) -> int:
        return len(self.numbers)

    def known_to(self, n_trained_users: int) -> "Holdout":
        return replace(self, users=self.users.known_to(n_trained_users))


def build_holdout(
    numbers: Array, past: Interactions, future: Interactions, moments: Array, editions: Editions, repeats: bool
) -> Holdout:
    """Each argument holds just the users of `numbers`."""
    n_items = len(editions.works)
    liked = future.likes().matrix(n_items)
    targets = liked - liked.multiply(editions.barred(past, repeats) > 0)
    targets.eliminate_zeros()
    targets.sort_indices()
    users = Users(numbers, past.likes(), moments, n_items)
    return Holdout(numbers, users, past, repeats, targets, liked.nnz - targets.nnz)


def hashed_moments(held_out: Interactions, keys: Array) -> Array:
    """[n_users]: for each user, one of the times of their events. `keys` [n_users] uint64 and the times decide it.

    Every user must have an event.
    """
    hashes = hash_array(hash_array(np.ascontiguousarray(held_out.times)) ^ keys[held_out.users])
    return held_out.times[np.lexsort((hashes, held_out.users))[held_out.offsets[:-1]]]


def ask_in_time(
    numbers: Array, events: Interactions, is_held_out: Array, keys: Array, editions: Editions, repeats: bool
) -> Holdout:
    """Ask each user at one of their held-out moments. They have done all that lies strictly before it."""
    moments = hashed_moments(events.where(is_held_out & (events.weights > 0)), keys)
    before = events.times < moments[events.users]
    return build_holdout(numbers, events.where(before), events.where(is_held_out & ~before), moments, editions, repeats)


def ask_before(numbers: Array, events: Interactions, is_held_out: Array, editions: Editions, repeats: bool) -> Holdout:
    """Ask each user just before their first held-out event, which every one of them must have."""
    future = events.where(is_held_out)
    moments = future.times[future.offsets[:-1]]
    return build_holdout(numbers, events.where(~is_held_out), future, moments, editions, repeats)


def balanced_pairs(holdout: Holdout, negatives: Pairs, keys: Array) -> Pairs:
    """The targets, and for each user as many of their `negatives`, chosen by a hash with `keys` [n]."""
    places = np.searchsorted(holdout.numbers, negatives.users)
    order = np.lexsort((hash_array(negatives.items.astype(np.uint64) ^ keys[places]), places))
    ranks = np.arange(len(order)) - np.searchsorted(places[order], places[order])
    kept = negatives.where(order[ranks < np.diff(holdout.targets.indptr)[places[order]]])
    users = np.concatenate([holdout.numbers[entry_rows(holdout.targets)], kept.users])
    labels = np.repeat(np.array([1, 0], np.int8), [holdout.targets.nnz, len(kept)])
    return Pairs(users, np.concatenate([holdout.targets.indices, kept.items]), labels).distinct()
