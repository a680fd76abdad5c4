"""What the model is shown of one person."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data import Interactions, LogTraits, Users
from kgrec.models.data.events import event_verb
from kgrec.models.serving.results import Basis


@dataclass(frozen=True, eq=False)
class Profile:
    row: int
    """The user's row in training, or `NEWCOMER`."""
    past: Interactions
    """All that this one user did, dislikes included. An event's type is a place in `types`."""
    types: tuple[str, ...]
    likes: Interactions
    """What the model is shown."""
    moment: int
    basis: Basis
    is_cold: bool
    """Whether the model can read none of the likes."""
    unknown: tuple[str, ...] = ()
    notes: tuple[str, ...] = ()

    @cached_property
    def liked(self) -> Array:
        """Sorted item numbers."""
        return np.unique(self.likes.items)

    def did(self, item: int) -> tuple[str, int]:
        """The verb for their strongest like of an item, and how often they did that."""
        own = self.past.where(self.past.items == item).likes()
        if not len(own.items):
            return "liked", 1
        strongest = own.events[own.weights.argmax()]
        return event_verb(self.types[strongest]), int((own.events == strongest).sum())


def as_users(profiles: Sequence[Profile], n_items: int, histories: Sequence[Interactions] | None = None) -> Users:
    """`histories` stand in for the profiles' own likes."""
    rows, moments = np.array([(profile.row, profile.moment) for profile in profiles], np.int64).T
    return Users(rows, stacked(histories or [each.likes for each in profiles]), moments, n_items)


def stacked(histories: Sequence[Interactions]) -> Interactions:
    return histories[0] if len(histories) == 1 else Interactions.stacked(list(histories))


def plain_likes(items: Array, moment: int, traits: LogTraits) -> Interactions:
    """One user's likes of `items` just before `moment`, as events of the data's strongest type."""
    weights = list(traits.events.values())
    return Interactions.of(np.zeros(len(items)), 1, items, moment - traits.timed, int(np.argmax(weights)), max(weights))
