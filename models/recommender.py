"""The one object behind the CLI, the Python API, the MLflow model and the HTTP service."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from itertools import chain, islice, repeat
from numbers import Integral
from pathlib import Path

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data import Interactions
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.ranking import SCORES_PER_BATCH, pair_scores, user_batches
from kgrec.models.lists.choosing import Retrieve, Rules, choose_lists
from kgrec.models.numerics.threads import MOST_THREADS, in_threads
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.serving.explanations import Explainer
from kgrec.models.serving.lookup import Found, Id, ItemLookup, Names, as_id
from kgrec.models.serving.profiles import Profile, as_users, build_profile
from kgrec.models.serving.results import Answer, Explanation, Item, PairScore, Reason, Recommendation
from kgrec.models.serving.similarity import Similarity


@dataclass(frozen=True, eq=False)
class _Wanted:
    """The length of a list, and the caller's limits on it."""

    k: int
    rules: Rules
    notes: tuple[str, ...]


class Recommender:
    """Answers from one saved model. It never changes, so threads may share it."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle = bundle
        self._n_items = len(bundle.catalogue.items)
        self._lookup = ItemLookup(bundle.catalogue, np.diff(self._likers.indptr))

    @classmethod
    def load(cls, location: str | Path, tracking_uri: str | None = None) -> "Recommender":
        """Open a bundle's folder, or a registered version such as `models:/films@champion`."""
        if str(location).startswith("models:/"):
            from kgrec.models.registry.versions import load_bundle

            return cls(load_bundle(str(location), tracking_uri))
        if not Path(location, "bundle.json").is_file():
            raise KgrecError(
                f"{location} holds no saved model. Give a folder with a bundle.json, or a URI such as "
                "models:/films@champion."
            )
        return cls(Bundle.load(Path(location)))

    @property
    def users(self) -> Sequence[str]:
        return self.bundle.users.ids

    def warm_up(self) -> None:
        """Build the indexes and run the code that the first requests would otherwise wait for."""
        item = self.bundle.catalogue.node_ids[int(self.bundle.trend.argmax())]
        self._lookup.find_all("", "named")
        self.recommend(self.users[0], item, k=1, explain=True)
        self.score([(self.users[0], item)])

    def find_item(self, name: Id) -> Item:
        """The item with this id or title. The error for any other name suggests near misses."""
        return self._item(self._lookup.require(name))

    def recommend(
        self,
        user: Id | None = None,
        liked: Names = (),
        k: int = 10,
        only: Names | None = None,
        exclude: Names = (),
        explain: bool = False,
    ) -> Answer:
        """The best `k` items for a known user, for someone who likes `liked`, or for both together."""
        return next(self.recommend_many([user], [liked], k, only, exclude, explain))

    def recommend_many(
        self,
        users: Iterable[Id | None],
        liked: Iterable[Names] | None = None,
        k: int = 10,
        only: Names | None = None,
        exclude: Names = (),
        explain: bool = False,
    ) -> Iterator[Answer]:
        """What `recommend` gives each user, scored in batches. `liked` has one list per user."""
        wanted = self._wanted(k, only, exclude)
        requests = zip(users, repeat(())) if liked is None else zip(users, liked, strict=True)
        profiles = (self._profile(user, names) for user, names in requests)
        while batch := list(islice(profiles, MOST_THREADS * max(1, SCORES_PER_BATCH // self._n_items))):
            spans = [batch[span] for span in user_batches(len(batch), self._n_items)]
            lists = in_threads(partial(self._lists, self.bundle.ranker.retrieve, wanted), spans)
            for profile, (items, scores) in zip(batch, chain(*lists), strict=True):
                yield self._answer(profile, items, scores, explain, wanted.notes)

    def similar(
        self, item: Id, k: int = 10, only: Names | None = None, exclude: Names = (), explain: bool = False
    ) -> Answer:
        """The items that share most likers and graph facts with this one. Scores run from 0 to 1."""
        number, wanted = self._lookup.require(item), self._wanted(k, only, exclude)
        scores, by_graph = self._similarity.shares(number)
        alike = np.where(scores > 0, scores, -np.inf)[None]
        wanted = replace(wanted, rules=replace(wanted.rules, repeats=False))
        profile = build_profile(self.bundle, None, Found(np.array([number]), (), ()))
        items, best = self._lists(lambda users, k, allowed: allowed.best(alike.copy(), k), wanted, [profile])[0]
        reasons = [
            (self._explainer.reason(number, n, scores[n], by_graph[n], "it is like"),) if explain else () for n in items
        ]
        lonely = () if len(items) else (f"No candidate shares a liker or a fact with {self._item(number).title}.",)
        return Answer(self._places(items, best, reasons), "liked", notes=wanted.notes + lonely)

    def explain(self, user: Id | None = None, item: Id | None = None, liked: Names = ()) -> Explanation:
        """Why `item` scores as it does, whether or not it would be recommended."""
        if item is None:
            raise KgrecError("Name the item to explain, by its id or title.")
        profile, items = self._profile(user, liked), np.array([self._lookup.require(item)])
        users, ranker = as_users([profile], self._n_items), self.bundle.ranker
        is_cold = profile.basis == "popularity"
        scores = ranker.cold_scores(users)[:, items] if is_cold else ranker.model.score_candidates(users, items[None])
        answer = self._answer(profile, items, scores[0], explain=True)
        place, about = answer.items[0], (answer.basis, answer.unknown, answer.notes, answer.relations)
        return Explanation(place.item, place.title, place.score, place.reasons, *about)

    def score(self, pairs: Iterable[tuple[Id, Id]]) -> list[PairScore]:
        """The calibrated probability of each (user, item) pair, in the order given."""
        named = [(as_id(user), self._lookup.require(item)) for user, item in pairs]
        if not named:
            return []
        places: dict[str, int] = {}
        users = np.array([places.setdefault(user, len(places)) for user, _ in named])
        profiles = [self._profile(user, ()) for user in places]
        order = np.argsort(users, kind="stable")
        items, scores = np.array([item for _, item in named]), np.empty(len(named))
        scores[order] = pair_scores(self.bundle.model, as_users(profiles, self._n_items), users[order], items[order])
        probabilities = self.bundle.calibrator.probabilities(scores).tolist()
        return [
            PairScore(user, self.bundle.catalogue.node_ids[item], probability, user in self.bundle.users)
            for (user, item), probability in zip(named, probabilities, strict=True)
        ]

    @cached_property
    def _likers(self) -> csr_array:
        """[n_items, users]."""
        return self.bundle.history.likes().matrix(self._n_items).T.tocsr()

    @cached_property
    def _explainer(self) -> Explainer:
        return Explainer(self.bundle, self._likers, self._similarity)

    @cached_property
    def _similarity(self) -> Similarity:
        return Similarity(self._likers, self.bundle.catalogue.graph)

    def _profile(self, user: Id | None, liked: Names) -> Profile:
        return build_profile(self.bundle, None if user is None else as_id(user), self._lookup.find_all(liked, "liked"))

    def _item(self, number: int) -> Item:
        return Item(self.bundle.catalogue.node_ids[number], self.bundle.catalogue.node_names[number])

    def _lists(self, retrieve: Retrieve, wanted: _Wanted, profiles: Sequence[Profile]) -> list[tuple[Array, Array]]:
        """Each profile's items and their scores."""
        past = Interactions.stacked([profile.past for profile in profiles])
        lists = choose_lists(retrieve, as_users(profiles, self._n_items), past, wanted.k, wanted.rules)
        return [(items[items != NO_ITEM], scores[items != NO_ITEM]) for items, scores in zip(*lists, strict=True)]

    def _wanted(self, k: int, only: Names | None, exclude: Names) -> _Wanted:
        if not isinstance(k, Integral) or k < 1:
            raise KgrecError(f"k is {k!r}. Ask for a whole number of items, 1 or more.")
        excluded = self._lookup.find_all(exclude, "excluded")
        editions, allowed, notes = self.bundle.catalogue.editions, None, excluded.notes
        if len(excluded.numbers) or only is not None:
            allowed = ~np.isin(editions.works, editions.works[excluded.numbers])
        if only is not None:
            candidates = self._lookup.find_all(only, "candidate")
            allowed, notes = allowed & np.isin(np.arange(self._n_items), candidates.numbers), candidates.notes + notes
        return _Wanted(k, Rules(editions, self.bundle.traits.repeats, allowed), notes)

    def _answer(
        self, profile: Profile, items: Array, scores: Array, explain: bool, notes: tuple[str, ...] = ()
    ) -> Answer:
        reasons = self._explainer.reasons(profile, items, scores) if explain else [()] * len(items)
        relations = self._explainer.relations(profile, chain(*reasons)) if explain else ()
        places = self._places(items, scores, reasons)
        return Answer(places, profile.basis, profile.unknown, profile.notes + notes, relations)

    def _places(self, items: Array, scores: Array, reasons: Sequence[tuple[Reason, ...]]) -> tuple[Recommendation, ...]:
        ids, titles = self.bundle.catalogue.node_ids, self.bundle.catalogue.node_names
        rows = enumerate(zip(items.tolist(), scores.tolist(), reasons, strict=True), 1)
        return tuple(Recommendation(rank, ids[n], titles[n], score, why) for rank, (n, score, why) in rows)
