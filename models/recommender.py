"""The one object behind the CLI, the Python API, the MLflow model and the HTTP service."""

import json
from collections.abc import Iterable, Iterator, Sequence
from datetime import timedelta
from functools import cached_property, partial
from itertools import chain, repeat
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.events import SESSION_PREFIX
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.ranking import pair_scores
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.serving.attributes import Attributes
from kgrec.models.serving.batches import batches, chosen_for, list_tables, spread
from kgrec.models.serving.current_catalogue import describes_alike
from kgrec.models.serving.events import EPOCH, EventSource, EventTypes
from kgrec.models.serving.histories import Histories, Session
from kgrec.models.serving.indexes import Indexes
from kgrec.models.serving.lookup import Id, Names, as_id, as_ids
from kgrec.models.serving.profiles import Profile, as_users
from kgrec.models.serving.results import Answer, Explanation, Item, PairScore, PastEvent, Reason, Recommendation
from kgrec.models.serving.rules import RuleBook, Wanted
from kgrec.models.serving.settings import ListOptions, RuleSettings, checked


class Recommender:
    """Answers from one saved model. It never changes, so threads may share it.

    The `options` of a list are the fields of `ListOptions`: where, max_per, boost, repeats, offset and attributes.
    """

    def __init__(
        self,
        bundle: Bundle,
        rules: RuleSettings | None = None,
        catalogue: Catalogue | None = None,
        posted: EventSource | None = None,
        types: EventTypes | None = None,
        previous: "Recommender | None" = None,
    ) -> None:
        """The rules and catalogue are the bundle's own unless given. `previous` lends its indexes, if they fit."""
        self.bundle, self.posted = bundle, posted
        self.rules = rules or checked(RuleSettings, json.loads(bundle.info.get("kgrec.rules", "{}")))
        self.catalogue, self.types = catalogue or bundle.catalogue, types or EventTypes(bundle.traits)
        self.attributes, self.indexes = Attributes(self.catalogue), Indexes(bundle, self.catalogue)
        if previous and previous.bundle is bundle and describes_alike(previous.catalogue, self.catalogue):
            self.indexes = previous.indexes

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

    @cached_property
    def users(self) -> Sequence[str]:
        """Those of the data and of the events posted so far, but no anonymous visitors."""
        known = self.bundle.users
        later = (user for user in (self.posted.users() if self.posted else ()) if user not in known)
        return [user for user in chain(self.bundle.user_ids, later) if not user.startswith(SESSION_PREFIX)]

    def warm_up(self) -> None:
        """Build the indexes and run the code that the first requests would otherwise wait for."""
        # The longest history takes ways of its own to its reasons.
        user = self.bundle.users.ids[int(self.bundle.history.sizes.argmax())] or self.bundle.user_ids[0]
        item = self.catalogue.node_ids[int(self.bundle.trend.argmax())]
        self.search("")
        self.indexes.lookup.why_not_found("?")
        _ = self.users
        self.indexes.likeness.between(0, np.zeros(1, np.int64))
        for asker in (user, None):
            self.recommend(asker, k=1, explain=True)
        self.explain(liked=item, item=item)
        self.similar(item, k=1)
        self.score([(user, item)])

    def find_item(self, name: Id) -> Item:
        """The item with this id or title. The error for any other name suggests near misses."""
        return self._item(self.indexes.lookup.require(name))

    def search(self, text: str, k: int = 10) -> list[Item]:
        """The most popular items whose titles hold these words, or else near misses."""
        return list(map(self._item, self.indexes.lookup.search(text, k)))

    def history(self, user: Id, k: int = 100) -> list[PastEvent]:
        """A user's latest `k` events, newest first."""
        profile, timed = self._histories.profile(user), self.bundle.traits.timed
        past, events = profile.past, []
        for place in range(len(past.items))[::-1][:k]:
            time = (EPOCH + timedelta(milliseconds=int(past.times[place]))).isoformat() if timed else None
            item, name = self._item(past.items[place]), profile.types[past.events[place]]
            events.append(PastEvent(item.item, item.title, name, bool(past.weights[place] > 0), time))
        return events

    def recommend(
        self,
        user: Id | None = None,
        liked: Names = (),
        k: int = 10,
        only: Names | None = None,
        exclude: Names = (),
        explain: bool = False,
        session: Session = (),
        **options: Any,
    ) -> Answer:
        """The best `k` items for a known user, for someone who likes `liked` or has just had `session`, or for all."""
        return next(self.recommend_many([user], [liked], k, only, exclude, explain, [session], **options))

    def recommend_many(
        self,
        users: Iterable[Id | None],
        liked: Iterable[Names] | None = None,
        k: int = 10,
        only: Names | None = None,
        exclude: Names = (),
        explain: bool = False,
        sessions: Iterable[Session] | None = None,
        **options: Any,
    ) -> Iterator[Answer]:
        """What `recommend` gives each user, scored in batches. `liked` and `sessions` have one list per user."""
        wanted, n_items = self._wanted(k, only, exclude, options), len(self.catalogue.items)
        profiles = (
            self._histories.profile(user, names, session)
            for (user, names), session in _paired(_paired(users, liked), sessions)
        )
        for batch in batches(profiles, n_items):
            lists = spread(partial(chosen_for, self.indexes.ranker.retrieve, wanted), batch, n_items)
            for profile, items, scores in zip(batch, *lists, strict=True):
                is_listed = items != NO_ITEM
                yield self._answer(profile, items[is_listed], scores[is_listed], explain, wanted)

    def tables(
        self, users: Names | None = None, k: int = 10, only: Names | None = None, exclude: Names = (), **options: Any
    ) -> pa.RecordBatchReader:
        """The lists of these users, or of all, with a row for each place. It is the quickest way to many lists."""
        wanted, chosen = self._wanted(k, only, exclude, options), self.users if users is None else as_ids(users)
        return list_tables(chosen, wanted, self._histories, self.indexes.ranker, self.attributes)

    def notes_on(self, only: Names | None = None, exclude: Names = (), **options: Any) -> tuple[str, ...]:
        """What any answer under these rules would say of them, such as an excluded title that finds no item."""
        return self._wanted(1, only, exclude, options).notes

    def similar(
        self,
        item: Id,
        k: int = 10,
        only: Names | None = None,
        exclude: Names = (),
        explain: bool = False,
        **options: Any,
    ) -> Answer:
        """The items that share most likers and facts with this one. Scores run from 0 to 1."""
        number, wanted = self.indexes.lookup.require(item), self._wanted(k, only, exclude, options)
        scores, by_graph = self.indexes.similarity.shares(number)
        alike = np.where(scores > 0, scores, -np.inf)[None]
        profile = self._histories.profile(None, self.catalogue.node_ids[number])
        lists = chosen_for(lambda users, k, allowed: allowed.best(alike.copy(), k), wanted, [profile])
        items, best = (column[lists.items != NO_ITEM] for column in lists)
        reasons = [
            (self.indexes.explainer.reason(number, n, scores[n], by_graph[n]),) if explain else () for n in items
        ]
        lonely = () if len(items) else (f"No candidate shares a liker or a fact with {self._item(number).title}.",)
        return Answer(self._places(items, best, reasons, wanted.options), "liked", notes=wanted.notes + lonely)

    def explain(
        self, user: Id | None = None, item: Id | None = None, liked: Names = (), session: Session = ()
    ) -> Explanation:
        """Why `item` scores as it does, whether or not it would be recommended."""
        if item is None:
            raise KgrecError("Name the item to explain, by its id or title.")
        profile, items = self._histories.profile(user, liked, session), np.array([self.indexes.lookup.require(item)])
        users, ranker = as_users([profile], len(self.catalogue.items)), self.indexes.ranker
        if profile.is_cold:
            scores = ranker.cold_scores(users)[:, items]
        else:
            scores = ranker.model.score_candidates(users, items[None])
        answer = self._answer(profile, items, scores[0], explain=True)
        place, about = answer.items[0], (answer.basis, answer.unknown, answer.notes, answer.relations)
        return Explanation(place.item, place.title, place.score, place.reasons, *about)

    def score(self, pairs: Iterable[tuple[Id, Id]]) -> list[PairScore]:
        """The calibrated probability of each (user, item) pair, in the order given."""
        named = [(as_id(user), self.indexes.lookup.require(item)) for user, item in pairs]
        if not named:
            return []
        places: dict[str, int] = {}
        positions = np.array([places.setdefault(user, len(places)) for user, _ in named])
        profiles = {user: self._histories.profile(user) for user in places}
        users, order = as_users(list(profiles.values()), len(self.catalogue.items)), positions.argsort(kind="stable")
        items, scores = np.array([item for _, item in named]), np.empty(len(named))
        scores[order] = pair_scores(self.indexes.bundle.model, users, positions[order], items[order])
        probabilities = self.bundle.calibrator.probabilities(scores).tolist()
        is_known = {user: user in self.bundle.users or len(each.past.items) > 0 for user, each in profiles.items()}
        return [
            PairScore(user, self.catalogue.node_ids[item], probability, is_known[user])
            for (user, item), probability in zip(named, probabilities, strict=True)
        ]

    @cached_property
    def _histories(self) -> Histories:
        return Histories(self.indexes, self.types, self.posted)

    @cached_property
    def _rule_book(self) -> RuleBook:
        return RuleBook(self.attributes, self.indexes.lookup, self.rules, self.bundle.traits.repeats)

    def _wanted(self, k: int, only: Names | None, exclude: Names, options: dict[str, Any]) -> Wanted:
        return self._rule_book.wanted(k, only, exclude, checked(ListOptions, options))

    def _item(self, number: int) -> Item:
        return Item(self.catalogue.node_ids[number], self.catalogue.node_names[number])

    def _answer(
        self, profile: Profile, items: Array, scores: Array, explain: bool, wanted: Wanted | None = None
    ) -> Answer:
        reasons = self.indexes.explainer.reasons(profile, items, scores) if explain else [()] * len(items)
        relations = self.indexes.explainer.relations(profile, chain(*reasons)) if explain else ()
        options, notes = (wanted.options, wanted.notes) if wanted else (ListOptions(), ())
        places = self._places(items, scores, reasons, options)
        return Answer(places, profile.basis, profile.unknown, profile.notes + notes, relations)

    def _places(
        self, items: Array, scores: Array, reasons: Sequence[tuple[Reason, ...]], options: ListOptions
    ) -> tuple[Recommendation, ...]:
        ids, titles = self.catalogue.node_ids, self.catalogue.node_names
        rows = zip(items.tolist(), scores.tolist(), reasons, self.attributes.of(items, options.attributes), strict=True)
        return tuple(
            Recommendation(rank, ids[n], titles[n], score, why, values)
            for rank, (n, score, why, values) in enumerate(rows, options.offset + 1)
        )


def _paired(firsts: Iterable[Any], seconds: Iterable[Any] | None) -> Iterator[tuple[Any, Any]]:
    return zip(firsts, repeat(())) if seconds is None else zip(firsts, seconds, strict=True)
