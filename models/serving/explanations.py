"""Reasons for a recommendation: the liked items that raise its score most, and what ties them to it."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data.catalogue import EDITION_OF
from kgrec.models.serving.contributions import Contributions
from kgrec.models.serving.paths import PathFinder
from kgrec.models.serving.profiles import Profile, as_users
from kgrec.models.serving.results import Item, Reason, ReasonKind, RelationWeight
from kgrec.models.serving.similarity import Similarity
from kgrec.models.serving.wording import popularity_text, reason_text, relation_name

MAX_REASONS = 3
MAX_RELATIONS = 5
LEAST_SHARE = 0.2
"""A cause is named when it carries this share: of the strongest liked item's effect, or of one item's own."""
ROUNDING = 1e-5
"""A change in a score under this share of it is floating-point noise."""


class Explainer:
    def __init__(self, bundle: Bundle, likers: csr_array, similarity: Similarity) -> None:
        self.model, self.catalogue = bundle.model, bundle.catalogue
        self.n_items = len(bundle.catalogue.items)
        self.contributions = Contributions(bundle.model, similarity, self.n_items, bundle.traits)
        self.paths = PathFinder(bundle.catalogue)
        self.likers = likers  # [n_items, users]

    def reasons(self, profile: Profile, items: Array, scores: Array) -> list[tuple[Reason, ...]]:
        """For each item, strongest first. They do not depend on which other items are asked about."""
        if profile.basis == "popularity" or not len(items):
            return [(self._popularity(item),) for item in items]
        drops = self.contributions.to_scores(profile, items)
        cited = [self._cited(profile.liked, drops[:, n], score) for n, score in enumerate(scores)]
        graph_drops = self.contributions.to_graph_scores(profile, np.unique(np.concatenate(cited)), items)
        return [
            tuple(self.reason(profile.liked[p], item, drops[p, n], graph_drops[p, n]) for p in places)
            or (self._popularity(item),)
            for n, (item, places) in enumerate(zip(items, cited, strict=True))
        ]

    def relations(self, profile: Profile, reasons: Iterable[Reason]) -> tuple[RelationWeight, ...]:
        """The model's own weights or, where it has none, those of the relations that the reasons cite."""
        if profile.basis == "popularity":
            return ()
        own = self.model.relation_weights(as_users([profile], self.n_items))
        weights: dict[str, float] = defaultdict(float)
        if own is not None:
            weights = dict(zip(self.catalogue.relations, own.tolist(), strict=True))
        else:
            for reason in reasons:
                for fact in reason.path:
                    weights[fact.relation] += reason.graph_contribution / len(reason.path)
        weights = {name: weight for name, weight in weights.items() if weight > 0 and name != EDITION_OF}
        total = sum(weights.values())
        return tuple(
            RelationWeight(relation, relation_name(relation), weights[relation] / total)
            for relation in sorted(weights, key=lambda relation: -weights[relation])[:MAX_RELATIONS]
        )

    def reason(self, liked: int, item: int, drop: float, graph_drop: float, opening: str = "you liked") -> Reason:
        share = graph_drop / drop
        path = self.paths.between(liked, item) if share >= LEAST_SHARE else []
        kind: ReasonKind = "collaborative"
        if share > 1 - LEAST_SHARE:
            kind = "graph"
        elif share >= LEAST_SHARE:
            kind = "both"
        co_likers = len(np.intersect1d(self._likers(liked), self._likers(item), assume_unique=True))
        title = self.catalogue.node_names[liked]
        return Reason(
            kind=kind,
            text=reason_text(kind, f"{opening} {title}", path, co_likers),
            liked=Item(self.catalogue.node_ids[liked], title),
            contribution=float(drop),
            graph_contribution=float(graph_drop),
            path=tuple(step.fact for step in path),
        )

    def _cited(self, liked: Array, drops: Array, score: float) -> Array:
        """Places in `liked`, with one edition of each work."""
        strong = np.flatnonzero(drops > max(LEAST_SHARE * drops.max(), ROUNDING * abs(score)))
        strong = strong[np.argsort(-drops[strong], kind="stable")]
        firsts = np.unique(self.catalogue.graph.editions[liked[strong]], return_index=True)[1]
        return strong[np.sort(firsts)[:MAX_REASONS]]

    def _popularity(self, item: int) -> Reason:
        return Reason("popularity", popularity_text(len(self._likers(item))))

    def _likers(self, item: int) -> Array:
        return self.likers.indices[self.likers.indptr[item] : self.likers.indptr[item + 1]]
