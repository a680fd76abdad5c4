"""Aggregation and prediction (eq. 11-16), for chosen pairs or for every user against every item."""

from dataclasses import dataclass, replace
from functools import cached_property, reduce

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from kgrec.models.prkg.bags import Bags, RelationSums, ratio
from kgrec.models.prkg.settings import Aggregator

NUMBERS_PER_CHUNK = 1_000_000


def aggregate(hops: list[Tensor], aggregator: Aggregator) -> Tensor:
    if aggregator == "concat":
        return torch.cat(hops, -1)
    return reduce(torch.add if aggregator == "sum" else torch.maximum, hops)


@dataclass(frozen=True, eq=False)
class Tastes:
    """All that prediction needs of some users: a score is `queries` times the item's vector, plus `constants`."""

    queries: Tensor
    """[users, width]"""
    constants: Tensor
    """[users]"""
    log_affinity: Tensor
    """[users, n_relations]: g(u, r), less a constant per user."""

    @cached_property
    def affinity(self) -> Tensor:
        return self.log_affinity.exp()


@dataclass(frozen=True, eq=False)
class ItemViews:
    """Some items, as a bag for each view and hop."""

    views: list[list[Bags]]
    aggregator: Aggregator
    n_relations: int

    def __len__(self) -> int:
        return len(self.views[0][0])

    def take(self, items: Tensor) -> "ItemViews":
        return replace(self, views=[[bag.take(items) for bag in view] for view in self.views])

    def span(self, start: int, stop: int) -> "ItemViews":
        return replace(self, views=[[bag.span(start, stop) for bag in view] for view in self.views])

    @cached_property
    def without_facts(self) -> "ItemViews":
        return replace(self, views=[[view[0], *(bag.emptied() for bag in view[1:])] for view in self.views])

    def pair_scores(self, tastes: Tastes, users: Tensor) -> Tensor:
        """[items]: item `i` for the user `users[i]`."""
        vectors = self._vectors(tastes.log_affinity.index_select(0, users))
        queries, constants = tastes.queries.index_select(0, users), tastes.constants.index_select(0, users)
        return (queries * vectors).sum(1) + constants

    def all_scores(self, tastes: Tastes) -> Tensor:
        """[users, items], exactly, in memory that does not grow with the sets."""
        n_users, width = tastes.queries.shape
        if not self.is_linear:
            spans = self._spans(max(n_users, self.n_relations) * width)
            return torch.cat([self._pooled_scores(tastes, *span) for span in spans]).T + tastes.constants[:, None]
        scores = torch.addmm(tastes.constants[:, None], tastes.queries, self._common_vectors.T)
        for (_, hop), bag in self._personalised.items():
            queries = self._queries_at(tastes, hop)
            spans = self._spans(n_users * (1 + len(bag.sums) // len(self)))
            scores += torch.cat([bag.span(*span).inner_products(queries, tastes.affinity) for span in spans]).T
        return scores

    @property
    def is_linear(self) -> bool:
        """Whether a score is a sum over the bags."""
        return self.aggregator != "pool" or not self._personal_bags

    @property
    def is_personalised(self) -> bool:
        return bool(self._personal_bags)

    def vectors(self, log_affinity: Tensor) -> Tensor:
        """[items, width]: as a user with that [n_relations] g(u, r) sees them."""
        parts = []
        for start, stop in self._spans(self.n_relations):
            some = self.span(start, stop)
            parts.append(some._vectors(log_affinity.expand(len(some), -1)))
        return torch.cat(parts)

    def shifts(self, tastes: Tastes, users: Tensor, items: Tensor, log_affinity: Tensor) -> Tensor:
        """[users, places]: the scores of each one's `items`, less their products with `vectors(log_affinity)`."""
        shifts = tastes.constants[users, None].repeat(1, items.shape[1])
        for (_, hop), bags in self._personal_bags.items():
            bag = bags.take(items.reshape(-1))
            owners, relations = bag.owners, bag.relations
            both = torch.stack(
                [tastes.affinity[users[owners // items.shape[1]], relations], log_affinity.exp()[relations]]
            )
            both *= bag.weights
            own, usual = ratio(both, both.new_zeros(2, len(bag)).index_add_(1, owners, both).index_select(1, owners))
            moves = embedding_bag(bag.rows, bag.vectors, bag.offsets[:-1], mode="sum", per_sample_weights=own - usual)
            queries = self._queries_at(tastes, hop)[users]
            shifts += (moves.view(*items.shape, queries.shape[1]) * queries[:, None]).sum(2)
        return shifts

    def _queries_at(self, tastes: Tastes, hop: int) -> Tensor:
        return tastes.queries.chunk(len(self.views[0]), 1)[hop] if self.aggregator == "concat" else tastes.queries

    def _vectors(self, log_affinity: Tensor) -> Tensor:
        views = [aggregate([bag.means(log_affinity) for bag in view], self.aggregator) for view in self.views]
        return reduce(torch.add, views)

    @cached_property
    def _personal_bags(self) -> dict[tuple[int, int], Bags]:
        """By view and hop."""
        return {
            (number, hop): bag
            for number, view in enumerate(self.views)
            for hop, bag in enumerate(view)
            if bag.personalised and len(bag.rows)
        }

    @cached_property
    def _personalised(self) -> dict[tuple[int, int], RelationSums]:
        return {place: bag.by_relation(self.n_relations) for place, bag in self._personal_bags.items()}

    @cached_property
    def _common_vectors(self) -> Tensor:
        """[items, width]: the part of each item's vector that is the same for all users."""
        views = [[(bag.emptied() if bag.personalised else bag).means() for bag in view] for view in self.views]
        return reduce(torch.add, [aggregate(hops, self.aggregator) for hops in views])

    def _pooled_scores(self, tastes: Tastes, start: int, stop: int) -> Tensor:
        """[stop - start, users]. A maximum is not linear, so each pair gets a vector of its own."""

        def means(view: int, hop: int) -> Tensor:
            if (view, hop) in self._personalised:
                return self._personalised[view, hop].span(start, stop).means(tastes.affinity)
            return self.views[view][hop].span(start, stop).means()[:, None]

        views = [[means(number, hop) for hop in range(len(view))] for number, view in enumerate(self.views)]
        return (reduce(torch.add, [aggregate(hops, "pool") for hops in views]) * tastes.queries).sum(2)

    def _spans(self, numbers_per_item: int) -> list[tuple[int, int]]:
        size = max(1, NUMBERS_PER_CHUNK // numbers_per_item)
        return [(start, start + size) for start in range(0, len(self), size)]
