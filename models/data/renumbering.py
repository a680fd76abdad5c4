"""Where the rows of one catalogue were in an earlier one."""

from dataclasses import dataclass

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.vocabulary import UNKNOWN, Vocabulary


@dataclass(frozen=True, eq=False)
class Renumbering:
    """Each array has a place per row of the later catalogue, which holds its earlier number or `UNKNOWN`."""

    items: Array
    nodes: Array
    relations: Array

    @classmethod
    def between(cls, earlier: Catalogue, later: Catalogue) -> "Renumbering":
        """Items and entities are matched apart, since one of each may have the same id."""
        n_earlier, n_later = len(earlier.items), len(later.items)
        items = earlier.items.numbers(later.items.ids)
        entities = Vocabulary(earlier.node_ids[n_earlier:]).numbers(later.node_ids[n_later:])
        nodes = np.concatenate([items, np.where(entities == UNKNOWN, UNKNOWN, entities + n_earlier)])
        return cls(items, nodes, Vocabulary(earlier.relations).numbers(later.relations))
