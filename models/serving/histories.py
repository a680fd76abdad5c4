"""Putting a person's history together: what the version stored, what was posted since, and what a request adds."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data import Interactions, Users
from kgrec.models.data.events import PLAIN, RATING, event_verb
from kgrec.models.data.queries import NEWCOMER
from kgrec.models.data.vocabulary import UNKNOWN
from kgrec.models.serving.events import Event, EventSource, EventTypes, StatedEvent, is_same_moment
from kgrec.models.serving.indexes import Indexes
from kgrec.models.serving.lookup import Id, Names
from kgrec.models.serving.profiles import Profile, plain_likes
from kgrec.models.serving.results import Basis
from kgrec.models.serving.settings import checked, listed

Session = Iterable[Any] | str
"""Recent events, oldest first: each an item's name, or a mapping with the fields of `StatedEvent`."""


class Histories:
    def __init__(self, indexes: Indexes, types: EventTypes, posted: EventSource | None) -> None:
        self.bundle, self.lookup, self.likeness = indexes.bundle, indexes.lookup, indexes.likeness
        self.types, self.posted, self.user_id = types, posted, indexes.user_id

    def profile(self, user: Id | None, liked: Names = (), session: Session = ()) -> Profile:
        """The session follows the user's history, and the liked items follow that."""
        bundle, user = self.bundle, None if user is None else self.user_id(user)
        is_hidden = user is None or (self.posted is not None and self.posted.is_forgotten(user))
        number = NEWCOMER if is_hidden else int(bundle.users.numbers([str(user)])[0])
        past = bundle.history.take(slice(number, number + 1)) if number != NEWCOMER else NO_EVENTS
        types = list(bundle.traits.events)
        if not is_hidden and self.posted and (posted := self.posted.of(str(user))):
            past = self._joined(past, posted, bundle.catalogue.items.numbers(each.item for each in posted), types)
        likes, added = past.likes(), self.lookup.find_all(liked, "liked")
        has_history, unknown, notes = len(likes.items) > 0, added.unknown, added.notes

        if events := [self.types.typed(checked(StatedEvent, each).as_event()) for each in listed(session)]:
            names = [each.item for each in events]
            found = self.lookup.find_all(names, "session")
            past = self._joined(past, events, self.lookup.numbers(names), types)
            likes, unknown, notes = past.likes(), unknown + found.unknown, notes + found.notes
        moment = int(self.moments(past)[0])
        if len(types) > len(bundle.traits.events):
            likes = replace(likes, events=np.array([self.types.place(name) for name in types], np.int16)[likes.events])
        if len(added.numbers):
            named = plain_likes(added.numbers, moment, bundle.traits)
            # As dislikes in the past, they stay out of a list that may hold repeats.
            past, likes = _one_user(past, replace(named, weights=-named.weights)), _one_user(likes, named)

        is_cold = not bundle.readable[likes.items].any()
        basis, remarks = self._basis(user, number != NEWCOMER, has_history, likes.items, is_cold)
        row = number if number < bundle.n_trained_users else NEWCOMER
        return Profile(row, past, tuple(types), likes, moment, basis, is_cold, unknown, notes + remarks)

    def stored(self, numbers: Array) -> tuple[Users, Interactions]:
        """Known users as the version stored them, and their past: `profile` for many who have nothing posted."""
        bundle, past = self.bundle, self.bundle.history.take(numbers)
        users = Users(numbers, past.likes(), self.moments(past), len(bundle.catalogue.items))
        return users.known_to(bundle.n_trained_users), past

    def moments(self, past: Interactions) -> Array:
        """When each user asks: as the data ends, or just after their own newest event. The wall clock has no say."""
        moments, has_events = np.full(past.n_users, self.bundle.end, np.int64), past.sizes > 0
        if self.bundle.traits.timed:
            moments[has_events] = np.maximum(past.times[past.offsets[1:][has_events] - 1] + 1, self.bundle.end)
        return moments

    def _joined(self, past: Interactions, events: Sequence[Event], items: Array, types: list[str]) -> Interactions:
        """In order of time. `types` gains any new names. An event that training has met too counts once."""
        rows, timed, clock = [], self.bundle.traits.timed, int(self.moments(past)[0]) - 1
        for event, item in zip(events, items.tolist(), strict=True):
            if item != UNKNOWN and (weight := self.types.weight(event)):
                if event.event not in types:
                    types.append(str(event.event))
                time = clock + 1 if event.time is None else event.time
                clock = max(clock, time)
                # A return of no stated quantity is of everything.
                quantity = abs(event.quantity or (np.inf if weight < 0 else 1))
                rows.append((item, time * timed, types.index(str(event.event)), weight, quantity))
        if not rows:
            return past
        fresh = Interactions.of(np.zeros(len(rows)), 1, *map(np.array, zip(*rows, strict=True)))
        old, new = np.nonzero(past.items[:, None] == fresh.items)
        is_met = (past.events[old] == fresh.events[new]) & is_same_moment(fresh.times[new], past.times[old])
        past = past.where(np.bincount(old[is_met], minlength=len(past.items)) == 0)
        both = _one_user(past, fresh)
        order = np.argsort(both.times, kind="stable")
        both = Interactions(both.offsets, *(getattr(both, name)[order] for name in _COLUMNS))
        returns = np.flatnonzero((both.weights < 0) & (order >= len(past.items)))
        return _without_looks_at_the_disliked(_without_partial_returns(both, returns, types), types)

    def _basis(
        self, user: str | None, is_known: bool, has_history: bool, likes: Array, is_cold: bool
    ) -> tuple[Basis, tuple[str, ...]]:
        basis: Basis = "history" if has_history else "liked"
        notes = []
        if user is not None and not has_history:
            notes.append(f"User '{user}' {'has liked nothing yet' if is_known else 'is unknown'}.")
        if is_cold:
            cause = "With no liked items to go on,"
            if len(likes):
                names = self.bundle.catalogue.node_names
                cause = f"The model has no ratings of {repr(names[likes[0]]) if len(likes) == 1 else 'those items'}, so"
            if self.likeness.has_neighbours(likes):
                notes.append(f"{cause} this answer rests on shared facts and words.")
            else:
                basis, lately = "popularity", ": what is trending" if self.bundle.traits.timed else ""
                notes.append(f"{cause} this answer rests on popularity{lately}.")
        elif basis == "liked" and user is not None:
            notes.append("This answer rests on the liked items alone.")
        return basis, tuple(notes)


NO_EVENTS = Interactions.of(np.zeros(0), 1, np.zeros(0))
_COLUMNS = ("items", "times", "events", "weights", "quantities")


def _one_user(*parts: Interactions) -> Interactions:
    together = Interactions.stacked(list(parts))
    return replace(together, offsets=together.offsets[[0, -1]])


def _without_partial_returns(past: Interactions, returns: Array, types: list[str]) -> Interactions:
    """As in training, a return undoes a like only if it leaves the user with none of the item."""
    keep = np.ones(len(past.items), bool)
    for place in returns:
        is_counted = np.array([event_verb(name) == "bought" for name in types])[past.events] | (past.weights < 0)
        changes = np.where(
            is_counted & (past.items == past.items[place]), np.copysign(past.quantities, past.weights), 0
        )
        keep[place] = changes[: place + 1].sum() <= 0
    return past.where(keep)


def _without_looks_at_the_disliked(past: Interactions, types: list[str]) -> Interactions:
    """As in training, a mere view undoes no low rating or return."""
    if not (is_dislike := past.weights < 0).any():
        return past
    is_look = ~is_dislike & (past.weights <= 1) & ~np.isin(types, (RATING, PLAIN))[past.events]
    keep, stands = np.ones(len(past.items), bool), dict[int, bool]()
    for place in np.flatnonzero(np.isin(past.items, past.items[is_dislike])):
        if is_look[place]:
            keep[place] = not stands.get(past.items[place])
        else:
            stands[past.items[place]] = is_dislike[place]
    return past.where(keep)
