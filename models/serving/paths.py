"""The most specific chain of facts between two items."""

from dataclasses import dataclass

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import EDITION_OF, Catalogue
from kgrec.models.serving.results import Fact

STEP_COST = 4.0
"""A further fact must lead through nodes that are e^4, or 55, times rarer to be worth reading."""
NAMELESS_COST = 6.0
MAX_FAN_OUT = 200
"""Paths may meet at a node with more edges than this, but are not followed through it."""


@dataclass(frozen=True)
class Step:
    fact: Fact
    forward: bool
    """Whether the path runs from the fact's head to its tail."""


@dataclass(frozen=True, eq=False)
class Reach:
    """The nodes within two facts of an item, each by its cheapest route."""

    nodes: Array
    costs: Array
    edges: Array
    """[n, 2] rows of `PathFinder.edges` from the item outwards, with -1 for each that is not needed."""


class PathFinder:
    """Up to four facts, in either direction, never through a third item.

    A path costs `STEP_COST` for each fact and log(degree) for each node inside it, so a shared director beats
    a shared genre.
    """

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue
        both_ways = catalogue.graph.with_inverses()
        self.edges, self.offsets = both_ways.triples, both_ways.offsets
        self.degrees = np.diff(self.offsets)
        is_nameless = np.array(catalogue.node_ids, object) == np.array(catalogue.node_names, object)
        self.tolls = np.log1p(self.degrees) + NAMELESS_COST * is_nameless
        # The entity that several editions share counts as an item: it repeats their facts.
        self.is_item = np.arange(both_ways.n_nodes) < both_ways.n_items
        if EDITION_OF in catalogue.relations:
            self.is_item[self.edges[self.edges[:, 1] == catalogue.relations.index(EDITION_OF), 2]] = True

    def reach(self, item: int) -> Reach:
        first = np.arange(self.offsets[item], self.offsets[item + 1])
        near = self.edges[first, 2]
        through = first[~self.is_item[near] & (self.degrees[near] <= MAX_FAN_OUT)]
        middles = self.edges[through, 2]
        counts = self.degrees[middles]
        second = np.arange(counts.sum()) + np.repeat(self.offsets[middles] - counts.cumsum() + counts, counts)
        nodes = np.concatenate([near, self.edges[second, 2]])
        far_costs = np.repeat(2 * STEP_COST + self.tolls[middles], counts)
        costs = np.concatenate([np.full(len(first), STEP_COST), far_costs])
        outer = np.concatenate([np.full(len(first), -1), second])
        edges = np.stack([np.concatenate([first, np.repeat(through, counts)]), outer], axis=1)
        by_cost = np.argsort(costs, kind="stable")
        cheapest = by_cost[np.unique(nodes[by_cost], return_index=True)[1]]
        return Reach(nodes[cheapest], costs[cheapest], edges[cheapest])

    def between(self, start: int, end: int) -> list[Step]:
        """The cheapest path, or no steps where there is none."""
        out, back = self.reach(start), self.reach(end)
        routes = []
        for place in np.flatnonzero(out.nodes == end):
            routes.append((out.costs[place], out.edges[place], out.edges[place, :0]))
        meetings, ours, theirs = np.intersect1d(out.nodes, back.nodes, True, return_indices=True)
        costs = out.costs[ours] + self.tolls[meetings] + back.costs[theirs]
        is_adjacent = (out.edges[ours, 1] < 0) & (back.edges[theirs, 1] < 0)
        is_work = is_adjacent & (meetings >= self.catalogue.graph.n_items)
        costs[self.is_item[meetings] & ~is_work] = np.inf
        if np.isfinite(costs).any():
            best = costs.argmin()
            routes.append((costs[best], out.edges[ours[best]], back.edges[theirs[best]]))
        if not routes:
            return []
        _, outward, inward = min(routes, key=lambda route: route[0])
        steps = [self._step(*self.edges[edge]) for edge in outward if edge >= 0]
        returns = [self._step(*self.edges[edge]) for edge in inward[::-1] if edge >= 0]
        return steps + [Step(step.fact, not step.forward) for step in returns]

    def _step(self, source: int, relation: int, target: int) -> Step:
        catalogue = self.catalogue
        is_inverse, relation = divmod(relation, catalogue.graph.n_relations)
        head, tail = (target, source) if is_inverse else (source, target)
        ids, names = catalogue.node_ids, catalogue.node_names
        fact = Fact(ids[head], catalogue.relations[relation], ids[tail], names[head], names[tail])
        return Step(fact, not is_inverse)
