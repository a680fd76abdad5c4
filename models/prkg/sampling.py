"""Link propagation for a training batch (eq. 2-6): samples of each view's entity and triple sets."""

from dataclasses import dataclass

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.numerics.compiling import compiler
from kgrec.models.prkg.links import Links

compiled = compiler(error_model="numpy", nogil=True)

NOBODY = -1


@dataclass(frozen=True, eq=False)
class Sets:
    """One weighted set per owner. Owner `i` has the entries `offsets[i]:offsets[i + 1]`."""

    offsets: Array
    members: Array
    """Nodes at hop 0, and row numbers of the graph's triples further out."""
    masses: Array
    """float32: how much of the whole set each entry stands for."""


def singletons(members: Array) -> Sets:
    return Sets(np.arange(len(members) + 1), members.astype(np.int32), np.ones(len(members), np.float32))


@compiled
def _follow(
    offsets: Array, sources: Array, masses: Array, starts: Array, shares: Array, size: int, luck: Array
) -> tuple[Array, Array, Array]:
    """Each owner's links out of its `sources`: all of them if `size` allows, else an unbiased sample.

    The sample is systematic: it takes a link at every `step` of mass, so it repeats none and never walks the
    links of a hub. A link that outweighs a step is taken as it is.
    """
    new_offsets = np.zeros(len(offsets), np.int64)
    links = np.empty(len(luck) * size, starts.dtype)
    new_masses = np.empty(len(links), np.float32)
    most = np.diff(offsets).max() if len(luck) else 0
    firsts, degrees = np.empty(most, np.int64), np.empty(most, np.int64)
    link_masses, before = np.empty(most), np.empty(most)
    last_to_begin = np.empty(size + 1, np.int64)
    filled = 0
    for owner in range(len(luck)):
        n_sources, total, count = offsets[owner + 1] - offsets[owner], 0.0, 0
        for place in range(n_sources):
            entry = np.uint64(offsets[owner] + place)
            source = np.uint32(sources[entry])
            firsts[place], degrees[place] = starts[source], starts[source + 1] - starts[source]
            link_masses[place] = np.float64(masses[entry]) * shares[source]
            total += link_masses[place] * degrees[place]
            count += degrees[place]
        step = total / size if count > size else 0.0
        full, passed = filled + size, -luck[owner]
        # Each source notes the first draw that could fall on it. That spares a search, which no CPU could predict.
        last_to_begin[:] = 0
        for place in range(n_sources):
            if link_masses[place] >= step:
                for link in range(firsts[place], firsts[place] + min(degrees[place], full - filled)):
                    links[filled], new_masses[filled] = link, link_masses[place]
                    filled += 1
            else:
                before[place], last_to_begin[np.uint64(min(np.ceil(passed), size))] = passed, place
                passed += link_masses[place] * degrees[place] / step
        place = 0
        for draw in range(min(int(np.ceil(passed)), full - filled)):
            place = max(place, last_to_begin[draw])
            at, out = np.uint64(place), np.uint64(filled)
            links[out] = firsts[at] + min(int((draw - before[at]) * step / link_masses[at]), degrees[at] - 1)
            new_masses[out] = step
            filled += 1
        new_offsets[owner + 1] = filled
    return new_offsets, links[:filled], new_masses[:filled]


@compiled
def _take(values: Array, places: Array) -> Array:
    """numpy's own would first widen and check every place."""
    taken = np.empty(len(places), values.dtype)
    for entry in range(len(places)):
        taken[entry] = values[np.uint64(places[entry])]
    return taken


@compiled
def _among(offsets: Array, keys: Array, unwanted_offsets: Array, unwanted: Array) -> Array:
    """Whether each entry's key is among its owner's `unwanted` ones."""
    flags = np.zeros(len(keys), np.bool_)
    for owner in range(len(offsets) - 1):
        for place in range(unwanted_offsets[owner], unwanted_offsets[owner + 1]):
            key = unwanted[place]
            for entry in range(np.uint64(offsets[owner]), np.uint64(offsets[owner + 1])):
                flags[entry] |= keys[entry] == key
    return flags


def _without(sets: Sets, keys: Array, unwanted_offsets: Array, unwanted: Array) -> Sets:
    dropped = _among(sets.offsets, keys.astype(np.int32, copy=False), unwanted_offsets, unwanted.astype(np.int32))
    offsets, is_kept = sets.offsets - np.searchsorted(np.flatnonzero(dropped), sets.offsets), ~dropped
    return Sets(offsets, sets.members[is_kept], sets.masses[is_kept])


class Sampler:
    """Draws anew for every batch, so the cost follows the batch and what a row must not see is never in it."""

    def __init__(self, links: Links, random: np.random.Generator) -> None:
        self.links, self.random = links, random

    def user_view(self, users: Array, targets: Sets | None, size: int) -> Sets:
        """Eq. 4: each user's items, less every edition of their targets."""
        liked = self._neighbours(singletons(users), self.links.liked, self.links.user_shares, size)
        if targets is None:
            return liked
        editions = self.links.graph.editions
        return _without(liked, editions[liked.members], targets.offsets, editions[targets.members])

    def collaborative_view(self, items: Array, users: Array, size: int) -> Sets:
        """Eq. 5: the items of each item's raters, other than the row's user (who may be `NOBODY`)."""
        raters = self._neighbours(singletons(items), self.links.raters, self.links.item_shares, size)
        raters = _without(raters, raters.members, np.arange(len(users) + 1), users)
        return self._neighbours(raters, self.links.liked, self.links.user_shares, size)

    def propagate(self, entities: Sets, hops: int, size: int) -> list[Sets]:
        """Eq. 2-3: the initial entities, then each hop's triples."""
        found, nodes = [entities], entities.members
        for hop in range(hops):
            nodes = _take(self.links.tails, found[-1].members) if hop else nodes
            found.append(self._links(found[-1], nodes, self.links.edge_starts, self.links.node_shares, size))
        return found

    def _neighbours(self, sets: Sets, matrix: csr_array, shares: Array, size: int) -> Sets:
        found = self._links(sets, sets.members, matrix.indptr, shares, size)
        return Sets(found.offsets, _take(matrix.indices, found.members), found.masses)

    def _links(self, sets: Sets, sources: Array, starts: Array, shares: Array, size: int) -> Sets:
        luck = self.random.random(len(sets.offsets) - 1)
        return Sets(*_follow(sets.offsets, sources, sets.masses, starts, shares, size, luck))
