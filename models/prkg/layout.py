"""A batch's sets, renumbered so that each distinct entity is looked up once and each distinct pair attended to once."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler
from kgrec.models.prkg.links import Links
from kgrec.models.prkg.sampling import Sets, singletons

compiled = compiler(error_model="numpy", nogil=True)


class Numbered(NamedTuple):
    offsets: Array
    rows: Array
    """[entries]: places in `BatchLayout.nodes`."""
    masses: Array
    pairs: Array
    """[entries]: places among the layout's pairs. Unused at hop 0."""


@dataclass(frozen=True, eq=False)
class BatchLayout:
    nodes: Array
    """The distinct nodes, in order."""
    heads: Numbered
    """The distinct heads, each in a set of its own."""
    pair_heads: Array
    """[pairs]: places in `heads`."""
    pair_relations: Array
    views: list[list[Numbered]]


class Numbering:
    """Its tables outlast a step, so a step's cost follows its batch and not `limit`."""

    def __init__(self, limit: int) -> None:
        self._met, self._places = np.zeros(limit, bool), np.empty(limit, np.int32)

    def renumber(self, arrays: list[Array]) -> Array:
        """Return the distinct numbers in order, and replace each number by its place among them."""
        found = np.concatenate([np.empty(0, np.int32), *(_newly_met(numbers, self._met) for numbers in arrays)])
        found = np.sort(found).astype(np.int64)
        self._met[found], self._places[found] = False, np.arange(len(found))
        for numbers in arrays:
            _renumber(numbers, self._places)
        return found


class Arranger:
    def __init__(self, links: Links) -> None:
        self.links = links
        self.nodes, self.pairs = Numbering(links.graph.n_nodes), Numbering(len(links.pair_heads))

    def lay_out(self, views: list[list[Sets]]) -> BatchLayout:
        numbered = [[_start(view[0]), *map(self._hop, view[1:])] for view in views]
        pairs = self.pairs.renumber([hop.pairs for view in numbered for hop in view[1:]])
        all_heads = self.links.pair_heads[pairs]
        is_new = np.diff(all_heads, prepend=-1) > 0
        heads = _start(singletons(all_heads[is_new]))
        nodes = self.nodes.renumber([heads.rows, *(sets.rows for view in numbered for sets in view)])
        return BatchLayout(nodes, heads, np.cumsum(is_new) - 1, self.links.pair_relations[pairs], numbered)

    def _hop(self, sets: Sets) -> Numbered:
        tails, pairs = _edges(self.links.edges, sets.members)
        return Numbered(sets.offsets, tails, sets.masses, pairs)


def _start(sets: Sets) -> Numbered:
    rows = sets.members.astype(np.int32)
    return Numbered(sets.offsets, rows, sets.masses, rows)


@compiled
def _newly_met(numbers: Array, met: Array) -> Array:
    found, count = np.empty_like(numbers), np.uint64(0)
    for number in numbers:
        found[count] = number
        count += np.uint64(not met[np.uint32(number)])
        met[np.uint32(number)] = True
    return found[:count]


@compiled
def _edges(edges: Array, triples: Array) -> tuple[Array, Array]:
    tails, pairs = np.empty(len(triples), np.int32), np.empty(len(triples), np.int32)
    for entry in range(len(triples)):
        triple = np.uint32(triples[entry])
        tails[entry], pairs[entry] = edges[triple, 0], edges[triple, 1]
    return tails, pairs


@compiled
def _renumber(numbers: Array, places: Array) -> None:
    for entry in range(len(numbers)):
        numbers[entry] = places[np.uint32(numbers[entry])]
