"""How far each liked item raises a score, found by scoring again without it."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from kgrec.models.arrays import Array
from kgrec.models.contract import Model
from kgrec.models.data import Interactions, LogTraits, Users
from kgrec.models.data.queries import NEWCOMER
from kgrec.models.evaluation.ranking import user_batches
from kgrec.models.serving.profiles import Profile, as_users, plain_likes
from kgrec.models.serving.similarity import Similarity

EXHAUSTIVE_UP_TO = 128
SHORTLIST = 16
"""In a longer history, an item is tried against this many liked items of each of two kinds."""

Scorer = Callable[[Users, Array], Array]
"""As `Model.score_candidates`."""


class Contributions:
    def __init__(self, model: Model[Any], similarity: Similarity, n_items: int, traits: LogTraits) -> None:
        self.model, self.similarity, self.n_items, self.traits = model, similarity, n_items, traits

    def to_scores(self, profile: Profile, items: Array) -> Array:
        """[len(profile.liked), len(items)], with 0 for a pair that was not tried."""
        is_tried = self._worth_trying(profile, items)
        return is_tried * self._falls(self.model.score_candidates, profile, np.flatnonzero(is_tried.any(axis=1)), items)

    def to_graph_scores(self, profile: Profile, places: Array, items: Array) -> Array:
        """The same for the graph's share of the scores, and for these places in `profile.liked` only."""
        return self._falls(self.model.graph_candidates, profile, places, items)

    def _worth_trying(self, profile: Profile, items: Array) -> Array:
        """For each item: the liked items that it would lift most as a history of its own, and the most similar."""
        liked = profile.liked
        is_tried = np.full((len(liked), len(items)), len(liked) <= EXHAUSTIVE_UP_TO)
        if len(liked) > EXHAUSTIVE_UP_TO:
            histories = [plain_likes(some, profile.moment, self.traits) for some in (items[:0], *items[:, None])]
            alone = self._scored(self.model.score_candidates, replace(profile, row=NEWCOMER), histories, liked)
            alike = np.stack([self.similarity.shares(item, liked)[0] for item in items])
            for affinity in (alone[1:] - alone[0], alike):
                np.put_along_axis(is_tried.T, np.argsort(-affinity, kind="stable")[:, :SHORTLIST], True, 1)
        return is_tried

    def _falls(self, scorer: Scorer, profile: Profile, places: Array, items: Array) -> Array:
        falls = np.zeros((len(profile.liked), len(items)), np.float32)
        if len(places):
            likes = profile.likes
            histories = [likes, *(likes.where(likes.items != item) for item in profile.liked[places])]
            scores = self._scored(scorer, profile, histories, items)
            falls[places] = scores[0] - scores[1:]
        return falls

    def _scored(self, scorer: Scorer, profile: Profile, histories: list[Interactions], items: Array) -> Array:
        """[len(histories), len(items)]."""
        users = as_users([profile] * len(histories), self.n_items, histories)
        batches = (users[batch] for batch in user_batches(len(users), self.n_items))
        return np.concatenate([scorer(some, np.tile(items, (len(some), 1))) for some in batches])
