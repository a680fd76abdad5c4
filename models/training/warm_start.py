"""What lets a refit continue from its twin: a record of the rows that a fit has seen, and its tables renumbered."""

from dataclasses import dataclass

import numpy as np
import torch
from pandas.util import hash_array
from torch import Tensor

from kgrec.models.arrays import Array, State, spans
from kgrec.models.data.renumbering import Renumbering
from kgrec.models.data.training import TrainingData
from kgrec.models.training.tensors import indices

BITS_PER_EVENT = 16
MOST_BITS = 2**28
EVENTS_PER_PASS = 100_000
PREFIX = "seen."


@dataclass(frozen=True, eq=False)
class News:
    """What a refit's data has that its twin's lacked."""

    events: Array
    """[n_events] flags."""
    counts_before: Array
    counts: Array
    """[n_items]: each item's events, then and now."""

    @property
    def first_liked(self) -> Array:
        """[n_items] flags."""
        return (self.counts_before == 0) & (self.counts > 0)


@dataclass(frozen=True, eq=False)
class Seen:
    """The events of a fit, as counts and a Bloom filter. It mistakes about one unseen event in 16 for a seen one."""

    item_counts: Array
    """[n_items]: each item's events."""
    bits: Array

    @classmethod
    def of(cls, data: TrainingData) -> "Seen":
        items = data.events.items
        flags = np.zeros(min(BITS_PER_EVENT * len(items), MOST_BITS), bool)
        flags[_places(data, items, len(flags))] = True
        return cls(np.bincount(items, minlength=data.n_items).astype(np.int32), np.packbits(flags))

    def news(self, data: TrainingData, renumbering: Renumbering | None) -> News:
        """What `data` adds. With users renumbered and no split by time, that is all events of items that gained."""
        items, before = data.events.items, self.item_counts
        places = _places(data, items if renumbering is None else renumbering.items[items], 8 * len(self.bits))
        before = before if renumbering is None else np.append(before, 0)[renumbering.items]
        counts = np.bincount(items, minlength=data.n_items)
        is_absent = np.unpackbits(self.bits)[places] == 0
        return News((is_absent & (counts > before)[items]) | (before == 0)[items], before, counts)

    def state(self) -> State:
        return {PREFIX + name: array for name, array in vars(self).items()}

    @classmethod
    def from_state(cls, state: State) -> "Seen | None":
        """None for a model that was saved without one, and is therefore refitted from the start."""
        arrays = {name.removeprefix(PREFIX): state[name] for name in state if name.startswith(PREFIX)}
        return cls(**arrays) if arrays else None


def _places(data: TrainingData, items: Array, n_bits: int) -> Array:
    """An event goes by its item and user or, where the new ones are the later ones, by its item and time."""
    whose = data.events.times if data.traits.split == "time" else data.events.users
    places = np.empty(len(items), np.int32)
    for span in spans(len(items), EVENTS_PER_PASS):
        places[span] = hash_array(hash_array(whose[span].astype(np.int64)) ^ items[span].astype(np.uint64)) % n_bits
    return places


@torch.no_grad()
def carry_rows(table: Tensor, earlier: Tensor, places: Array | None) -> None:
    """Copy `earlier[places]` into `table`. A row whose place is negative stays, and None stands for the same places."""
    if places is None:
        table.copy_(earlier)
        return
    known = np.flatnonzero(places >= 0)
    table[indices(known, table.device)] = earlier[indices(places[known], earlier.device)].to(table)
