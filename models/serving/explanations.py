"""Reasons for a recommendation: the liked items that raise its score most, and what ties them to it."""

from collections import defaultdict
from collections.abc import Iterable

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data.catalogue import EDITION_OF
from kgrec.models.serving.audience import Audience
from kgrec.models.serving.contributions import Contributions
from kgrec.models.serving.paths import PathFinder
from kgrec.models.serving.profiles import Profile, as_users
from kgrec.models.serving.results import Item, Reason, ReasonKind, RelationWeight
from kgrec.models.serving.similarity import Similarity
from kgrec.models.serving.wording import (
    deed,
    likeness_text,
    popularity_text,
    reason_text,
    relation_name,
    repeat_text,
    trend_text,
)

MAX_REASONS = 3
MAX_RELATIONS = 5
LEAST_SHARE = 0.2
"""A cause is named when it carries this share: of the strongest liked item's effect, or of one item's own."""
ROUNDING = 1e-5
"""A change in a score under this share of it is floating-point noise."""


class Explainer:
    def __init__(self, bundle: Bundle, name: str, audience: Audience, similarity: Similarity) -> None:
        self.model, self.catalogue = bundle.model, bundle.catalogue
        self.n_items = len(bundle.catalogue.items)
        self.contributions = Contributions(bundle.model, similarity, self.n_items, bundle.traits)
        self.paths = PathFinder(bundle.catalogue)
        self.audience, self.similarity, self.follows_time = audience, similarity, name != "popularity"

    def reasons(self, profile: Profile, items: Array, scores: Array) -> list[tuple[Reason, ...]]:
        """For each item, strongest first. They do not depend on which other items are asked about."""
        if profile.basis == "popularity" or not len(items):
            found: list[list[Reason]] = [[] for _ in items]
        else:
            found = self._by_likeness(profile, items) if profile.is_cold else self._by_model(profile, items, scores)
        return [
            (*self._repeat(profile, item), *cited)[:MAX_REASONS] or (self._popularity(item, profile.is_cold),)
            for item, cited in zip(items, found, strict=True)
        ]

    def relations(self, profile: Profile, reasons: Iterable[Reason]) -> tuple[RelationWeight, ...]:
        """The model's own weights or, where it has none, those of the relations that the reasons cite."""
        if profile.is_cold:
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

    def reason(self, liked: int, item: int, drop: float, graph_drop: float, verb: str | None = None) -> Reason:
        """`verb` is what the user did with `liked`. With none, it is the reason for a similar item."""
        title, share = self.catalogue.node_names[liked], graph_drop / drop
        opening = f"you {deed(verb, title)}" if verb else f"it is like {title}"
        is_unrated = max(liked, item) >= self.similarity.n_trained or (share == 1 and not self.audience.has(liked))
        path = self.paths.between(liked, item) if is_unrated or share >= LEAST_SHARE else []
        kind: ReasonKind = "graph" if is_unrated or share > 1 - LEAST_SHARE else "both"
        if is_unrated:
            likeness, graph_drop = self.similarity.likeness, drop
            by_words, by_facts = (each.between(liked, np.array([item]))[0] for each in (likeness.words, likeness.facts))
            text = likeness_text(opening, path, by_words > by_facts)
        else:
            kind = kind if share >= LEAST_SHARE else "collaborative"
            text = reason_text(kind, opening, path, self.audience.of([liked, item], verb))
        facts = tuple(step.fact for step in path)
        return Reason(kind, text, self._item(liked), float(drop), float(graph_drop), facts)

    def _by_model(self, profile: Profile, items: Array, scores: Array) -> list[list[Reason]]:
        drops = self.contributions.to_scores(profile, items)
        cited = [self._cited(profile.liked, items[n], drops[:, n], score) for n, score in enumerate(scores)]
        graph_drops = self.contributions.to_graph_scores(profile, np.unique(np.concatenate(cited)), items)
        return [self._worded(profile, cited[n], item, drops[:, n], graph_drops[:, n]) for n, item in enumerate(items)]

    def _by_likeness(self, profile: Profile, items: Array) -> list[list[Reason]]:
        shares = [(item, self.similarity.likeness.between(item, profile.liked)) for item in items]
        return [self._worded(profile, self._cited(profile.liked, item, own, 0), item, own, own) for item, own in shares]

    def _worded(self, profile: Profile, cited: Array, item: int, drops: Array, graph_drops: Array) -> list[Reason]:
        return [
            self.reason(liked, item, drops[place], graph_drops[place], profile.did(liked)[0])
            for place, liked in zip(cited, profile.liked[cited], strict=True)
        ]

    def _cited(self, liked: Array, item: int, drops: Array, score: float) -> Array:
        """Places in `liked`, with one edition of each work, and never the item's own."""
        strong = np.flatnonzero((drops > max(LEAST_SHARE * drops.max(), ROUNDING * abs(score))) & (liked != item))
        strong = strong[np.argsort(-drops[strong], kind="stable")]
        firsts = np.unique(self.catalogue.graph.editions[liked[strong]], return_index=True)[1]
        return strong[np.sort(firsts)[:MAX_REASONS]]

    def _repeat(self, profile: Profile, item: int) -> list[Reason]:
        return [Reason("repeat", repeat_text(*profile.did(item)), self._item(item))] if item in profile.liked else []

    def _popularity(self, item: int, is_cold: bool) -> Reason:
        if (is_cold or self.follows_time) and (lately := self.audience.lately(item)).size:
            return Reason("popularity", trend_text(lately, self.audience.recent_days))
        return Reason("popularity", popularity_text(self.audience.of([item])))

    def _item(self, number: int) -> Item:
        return Item(self.catalogue.node_ids[number], self.catalogue.node_names[number])
