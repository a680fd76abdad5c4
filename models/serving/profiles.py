"""From a user id and liked items to what the model is shown."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Interactions, LogTraits, Users
from kgrec.models.data.queries import NEWCOMER
from kgrec.models.serving.lookup import Found
from kgrec.models.serving.results import Basis


@dataclass(frozen=True, eq=False)
class Profile:
    row: int
    """The user's row in training, or `NEWCOMER`."""
    past: Interactions
    """All that this one user did, dislikes included."""
    moment: int
    basis: Basis
    unknown: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def likes(self) -> Interactions:
        return self.past.likes()

    @cached_property
    def liked(self) -> Array:
        """Sorted item numbers."""
        return np.unique(self.likes.items)


def as_users(profiles: Sequence[Profile], n_items: int, histories: Sequence[Interactions] | None = None) -> Users:
    """`histories` stand in for the profiles' own likes."""
    rows, moments = np.array([(profile.row, profile.moment) for profile in profiles], np.int64).T
    return Users(rows, Interactions.stacked(list(histories or (each.likes for each in profiles))), moments, n_items)


def plain_likes(items: Array, moment: int, traits: LogTraits) -> Interactions:
    """One user's likes of `items` at `moment`, as events of the data's strongest type."""
    weights = list(traits.events.values())
    return Interactions.of(np.zeros(len(items)), 1, items, moment, int(np.argmax(weights)), max(weights))


def build_profile(bundle: Bundle, user: str | None, added: Found) -> Profile:
    """Liked items follow a known user's history."""
    number = NEWCOMER if user is None else int(bundle.users.numbers([user])[0])
    stored = (
        bundle.history.take(slice(number, number + 1))
        if number != NEWCOMER
        else plain_likes(added.numbers[:0], 0, bundle.traits)
    )
    both = Interactions.stacked([stored, plain_likes(added.numbers, bundle.end - bundle.traits.timed, bundle.traits)])
    past = replace(both, offsets=both.offsets[::2])
    has_history, likes = len(stored.likes().items) > 0, past.likes().items

    notes = list(added.notes)
    basis: Basis = "history" if has_history else "liked"
    if user is not None and not has_history:
        notes.append(f"User '{user}' {'is unknown' if number == NEWCOMER else 'has liked nothing yet'}.")
    if not bundle.readable[likes].any():
        basis = "popularity"
        cause = "Nobody else has liked those items" if len(likes) else "With no liked items to go on"
        notes.append(f"{cause}{', so' if len(likes) else ','} this answer rests on popularity.")
    elif basis == "liked" and user is not None:
        notes.append("This answer rests on the liked items alone.")
    row = number if number < bundle.n_trained_users else NEWCOMER
    return Profile(row, past, bundle.end, basis, added.unknown, tuple(notes))
