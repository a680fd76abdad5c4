"""All that a fit may see."""

from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.interactions import NO_PAIRS, Interactions, Pairs
from kgrec.models.data.queries import Users
from kgrec.models.data.span import without_late_strays
from kgrec.models.data.traits import LogTraits
from kgrec.models.data.trends import Timeline
from kgrec.models.graph import Graph


@dataclass(frozen=True, eq=False)
class TrainingData:
    """The catalogue and the training rows. Gate and test rows are not in it."""

    catalogue: Catalogue
    events: Interactions
    """The likes, in order. A user has at least one, unless they returned it all; an item may have none."""
    ratings: csr_array
    """[n_users, n_items] rating values, those under the threshold included; 1 where none was given."""
    negatives: Pairs = NO_PAIRS
    """The stored training negatives. They leak test labels, so no input feature may derive from them."""
    valid: Holdout | None = None
    """Queries for stopping, tuning and blending. None in a refit."""
    traits: LogTraits = field(default_factory=LogTraits)
    anonymous: Interactions = field(default_factory=lambda: Interactions.of(NO_PAIRS.users, 1, NO_PAIRS.items))
    """The likes that have no user or session, as those of one user. They count towards trends alone."""

    @classmethod
    def from_matrix(cls, graph: Graph, positives: csr_array, negatives: Pairs = NO_PAIRS) -> "TrainingData":
        """For likes with no times, of items with no names."""
        return cls(Catalogue.numbered(graph), Interactions.from_matrix(positives), positives, negatives)

    @property
    def graph(self) -> Graph:
        return self.catalogue.graph

    @property
    def n_users(self) -> int:
        return self.events.n_users

    @property
    def n_items(self) -> int:
        return self.graph.n_items

    @cached_property
    def positives(self) -> csr_array:
        """[n_users, n_items] float32 ones: `events` without order or repeats."""
        return self.events.matrix(self.n_items)

    @cached_property
    def item_counts(self) -> Array:
        """[n_items]: the users who like each item."""
        return np.bincount(self.positives.indices, minlength=self.n_items)

    @cached_property
    def timeline(self) -> Timeline:
        return Timeline.of(self.events, self.anonymous, self.n_items)

    @cached_property
    def trend(self) -> Array:
        """[n_items] float32: the log of each item's recent likes or, where there are no times, of all its likes."""
        if not self.traits.timed or not len(self.timeline.items):
            counts = self.item_counts + np.bincount(self.anonymous.items, minlength=self.n_items)
        else:
            counts = self.timeline.counts(self.timeline.half_life)
        return np.log1p(counts).astype(np.float32)

    @cached_property
    def daily_trend(self) -> Array:
        """`trend` for the day after the rows end. It is what is served, while a held-out part may span months."""
        if not self.traits.timed or not len(self.timeline.items):
            return self.trend
        return np.log1p(self.timeline.counts(self.timeline.daily_half_life)).astype(np.float32)

    @cached_property
    def end(self) -> int:
        """The moment just after the last like, strays aside."""
        times = np.r_[self.events.times, self.anonymous.times] if self.traits.timed else np.empty(0)
        return int(without_late_strays(np.sort(times))[-1]) + 1 if len(times) else 0

    def users(self, rows: Array) -> Users:
        """Those users, asking when the training rows end."""
        return Users(rows, self.events.take(rows), np.full(len(rows), self.end), self.n_items)

    def with_graph(self, graph: Graph) -> "TrainingData":
        return replace(self, catalogue=replace(self.catalogue, graph=graph))
