"""Evidence from what an item and an entity both say about themselves, such as a director or a cast."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import log

import numpy as np
from numpy.typing import NDArray

from kgrec.assets.linking.normalise import key_words, latin_text

Entities = NDArray[np.int32]
Attributes = Sequence[tuple[str, str]]

MOST_PER_VALUE, MOST_IN_ALL = 4.0, 7.0
DISAGREEMENT, PART_DISAGREEMENT = -7.0, -4.0
RELIABLE = 0.8
"""An attribute can rule a candidate out if it agrees this often with the entities matched beyond doubt."""


def value_key(value: str) -> str:
    """Word order and initials do not count: "Hitchcock, Alfred J." is "Alfred Hitchcock"."""
    words = key_words(latin_text(value))
    return "".join(sorted([word for word in words if len(word) > 1] or words))


class AttributeEvidence:
    """Attributes are paired with relations by their values, so their names need not agree."""

    def __init__(
        self,
        facts: Iterable[tuple[str, str, Entities]],
        n_entities: int,
        sample: Sequence[Attributes],
        anchors: Sequence[tuple[Attributes, int]],
    ) -> None:
        """`facts` gives a relation, a neighbour's name, and the entities that have it."""
        self._n_entities = n_entities
        self._having: dict[str, NDArray[np.bool_]] = {}
        self._holders: dict[str, dict[str, Entities]] = {}
        for relation, name, entities in facts:
            if relation not in self._having:
                self._having[relation], self._holders[relation] = np.zeros(n_entities, bool), {}
            self._having[relation][entities] = True
            holders, key = self._holders[relation], value_key(name)
            holders[key] = np.union1d(holders[key], entities) if key in holders else np.sort(entities)
        self._relations = self._pair(sample)
        self._holders = {relation: self._holders[relation] for relation in self._relations.values()}
        self._having = {relation: self._having[relation] for relation in self._relations.values()}
        self._reliable = self._reliable_attributes(anchors)

    def weigh(self, attributes: Attributes, entities: Entities) -> NDArray[np.floating]:
        """Log odds for each of `entities`."""
        support = np.zeros(len(entities))
        agrees, differs = np.zeros((2, len(entities)), bool)
        for attribute, shared in self._shared(attributes, entities).items():
            support += shared
            if attribute in self._reliable:
                agrees |= shared > 0
                differs |= (shared == 0) & self._having[self._relations[attribute]][entities]
        return np.minimum(support, MOST_IN_ALL) + np.where(agrees, PART_DISAGREEMENT, DISAGREEMENT) * differs

    def _shared(self, attributes: Attributes, entities: Entities) -> dict[str, NDArray[np.floating]]:
        """For each paired attribute, the weight of the values that each entity shares. Rare ones weigh more."""
        shared: dict[str, NDArray[np.floating]] = defaultdict(lambda: np.zeros(len(entities)))
        for attribute, value in attributes:
            if attribute in self._relations:
                weights = shared[attribute]
                holders = self._holders[self._relations[attribute]].get(value_key(value))
                if holders is not None:
                    rarity = log((self._n_entities + 100) / len(holders))
                    holds = holders.take(holders.searchsorted(entities), mode="clip") == entities
                    weights += holds * min(0.6 * rarity, MOST_PER_VALUE)
        return shared

    def _pair(self, sample: Sequence[Attributes]) -> dict[str, str]:
        """Each attribute goes with the relation that knows the most of its values."""
        values = defaultdict(set)
        for attribute, value in {pair for attributes in sample for pair in attributes}:
            values[attribute].add(value_key(value))
        pairs = {}
        for attribute, keys in values.items():
            # Directors act too, so of two relations that know them, the smaller one fits better.
            known = [
                (len(keys & holders.keys()) / len(holders) ** 0.1, relation)
                for relation, holders in self._holders.items()
            ]
            count, relation = max(known, default=(0, ""))
            if count:
                pairs[attribute] = relation
        return pairs

    def _reliable_attributes(self, anchors: Sequence[tuple[Attributes, int]]) -> set[str]:
        compared, agreed = Counter[str](), Counter[str]()
        for attributes, entity in anchors:
            for attribute, shared in self._shared(attributes, np.array([entity], np.int32)).items():
                if self._having[self._relations[attribute]][entity]:
                    compared[attribute] += 1
                    agreed[attribute] += bool(shared[0])
        return {
            attribute
            for attribute, relation in self._relations.items()
            if (agreed[attribute] + 5) / (compared[attribute] + 5) >= RELIABLE and self._tells_apart(relation)
        }

    def _tells_apart(self, relation: str) -> bool:
        """Sources differ over broad classes such as genres, so only values that few entities share may object."""
        sizes = np.array([len(holders) for holders in self._holders[relation].values()], float)
        return bool((sizes**2).sum() / sizes.sum() <= max(3, 0.01 * self._n_entities))
