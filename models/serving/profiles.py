"""From a user id and liked items to what the model is shown."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Users
from kgrec.models.data.dataset import Seen
from kgrec.models.serving.lookup import Found
from kgrec.models.serving.results import Basis

NEWCOMER = -1
NO_ITEMS = np.empty(0, np.int32)


@dataclass(frozen=True, eq=False)
class Profile:
    row: int
    """The user's row in training, or `NEWCOMER`."""
    liked: Array
    """Sorted item numbers."""
    consumed: Array
    """The liked items and those rated low."""
    basis: Basis
    unknown: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()


def as_users(rows: Sequence[int], histories: Sequence[Array], n_items: int) -> Users:
    ends = np.cumsum([0, *map(len, histories)], dtype=np.int32)
    items = np.concatenate(histories, dtype=np.int32)
    history = csr_array((np.ones(len(items), np.float32), items, ends), shape=(len(rows), n_items))
    return Users(np.array(rows, np.int64), history)


def build_profile(bundle: Bundle, user: str | None, added: Found) -> Profile:
    """Liked items add to a known user's history."""
    row, liked, consumed = NEWCOMER, NO_ITEMS, NO_ITEMS
    is_known = user is not None and user in bundle.users
    if user is not None and is_known:
        number = int(bundle.users.numbers([user])[0])
        span = slice(*bundle.history.indptr[number : number + 2])
        consumed = bundle.history.indices[span]
        liked = consumed[bundle.history.data[span] != Seen.LOW_RATING]
        row = number if number < bundle.n_trained_users else NEWCOMER
    basis: Basis = "history" if len(liked) else "popularity"

    if len(added.numbers):
        basis = "history" if len(liked) else "liked"
        liked, consumed = np.union1d(liked, added.numbers), np.union1d(consumed, added.numbers)

    notes = list(added.notes)
    if user is not None and basis != "history":
        notes.append(f"User '{user}' {'has liked nothing yet' if is_known else 'is unknown'}.")
    if basis == "popularity":
        notes.append("With no liked items to go on, this answer rests on popularity.")
    elif basis == "liked" and user is not None:
        notes.append("This answer rests on the liked items alone.")
    return Profile(row, liked, consumed, basis, added.unknown, tuple(notes))
