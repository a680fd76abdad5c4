"""The fit and the scores of `fusion` under a split in time."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run
from kgrec.models.data import Allowed, Interactions, Lists, TrainingData, Users
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.trends import Timeline
from kgrec.models.evaluation.metrics import ranking_metric
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fusion.facts import GraphFeatures
from kgrec.models.fusion.heads import Head, Prior, fit_ranking_head, head_weights
from kgrec.models.fusion.network import StackingNetwork, TrainingLists, arrays_of, arrays_under
from kgrec.models.fusion.network_training import train_network, untrained_network
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.timed.features import FEATURES, GRAPH_FEATURES, N_DENSE, Features
from kgrec.models.fusion.timed.history import Occasions
from kgrec.models.fusion.timed.rehearsal import draw_lists, rehearsals
from kgrec.models.fusion.timed.scaler import Scaler
from kgrec.models.fusion.timed.signal_fitting import Contents, fit_signals
from kgrec.models.fusion.timed.signals import TimedSignals
from kgrec.models.graph import Graph
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM

SASREC = "sasrec"
START = {
    "regression recent": 0.3,
    "follows recent": 0.2,
    "precedes recent": 0.2,
    "facts recent": 0.3,
    "words recent": 0.3,
    "taste recent": 1.5,
    "trend 1": 0.6,
    "own had": 2.0,
    "own this season": 1.0,
}
"""Weights of raw features that rank sensibly before any training, and so find the network's hard negatives."""
START_WEIGHTS = np.array([START.get(name, 0) for name in FEATURES], np.float32)
HEAD_FEATURES = ("regression all", "regression recent", "trend 1", "trend 8", "own had", "item never liked")
HEAD_COLUMNS = [FEATURES.index(name) for name in HEAD_FEATURES]
PRIOR: Prior = {
    "linear": (1, 0.3),
    "correction": (1, 0.5),
    SASREC: (0, 1),
    **dict.fromkeys(HEAD_FEATURES, (0, 0.1)),
}
FIRST_HEAD = {name: mean for name, (mean, _) in PRIOR.items()} | {SASREC: 0.5}
MOST_TRANSFORMER_EVENTS = 3_000_000
LEAST_TRANSFORMER_GAIN = 0.01
"""In validation NDCG@20, as a share. Under it, no refit and no request pays for the transformer."""
LISTS, EPOCHS = 20_000, 5
HEAD_PLACES = 150
PAIRS_PER_BATCH = 60_000
SCORES_PER_BATCH = 600_000


def wants_transformer(settings: FusionSettings, data: TrainingData) -> bool:
    return len(data.events.items) <= MOST_TRANSFORMER_EVENTS if settings.transformer == "auto" else settings.transformer


class TimedFusion(Model[FusionSettings]):
    signals: TimedSignals
    scaler: Scaler
    network: StackingNetwork

    def fit(self, data: TrainingData, run: Run) -> None:
        self.submodels, random = dict(run.submodels), np.random.default_rng(run.seed)
        contents, singly = Contents.of(data.catalogue, GraphFeatures.of(data.graph)), data.traits.split != "time"

        def signals_of(events: Interactions, anonymous: Interactions) -> TimedSignals:
            occasions, timeline = Occasions(events, data.n_items, singly), Timeline.of(events, anonymous, data.n_items)
            return fit_signals(occasions, timeline, data.timeline.half_life, contents, self.settings, run.seed)

        pieces = []
        for rehearsal in rehearsals(data, self.settings.lists or LISTS, random):
            signals = signals_of(rehearsal.events, rehearsal.anonymous)
            for holdout in rehearsal.holdouts:
                pieces += _lists(signals, holdout, data, random)
        self.signals = signals_of(data.events, data.anonymous)
        self._fit_network(pieces, data, random)

        self.choices = dict(run.choices or {"timed": True, "ranking": FIRST_HEAD})
        if run.choices is None:
            self.choices["ranking"] = self._fit_head(data)

    def _fit_network(self, pieces: list[TrainingLists], data: TrainingData, random: np.random.Generator) -> None:
        if not pieces:  # Too few events to rehearse on.
            someone = Features(self.signals, data.users(np.arange(1)))
            self.scaler = Scaler.of(someone.at(np.arange(data.n_items)[None]))
            self.network = untrained_network(START_WEIGHTS * self.scaler.deviations, self.settings.hidden, random)
            return
        lists = TrainingLists.joined(pieces)
        pieces.clear()
        self.scaler = Scaler.of(lists.inputs[:, lists.n_targets :])
        for start in range(0, len(lists.inputs), 500):
            lists.inputs[start : start + 500] = self.scaler.apply(lists.inputs[start : start + 500])
        untrained = untrained_network(START_WEIGHTS * self.scaler.deviations, self.settings.hidden, random)
        epochs = self.settings.epochs or EPOCHS
        self.network = train_network(untrained, lists, epochs, self.settings.learning_rate, random, N_DENSE)

    def _fit_head(self, data: TrainingData) -> Head:
        valid = validation_queries(data)

        def shortlists(asked: Array) -> tuple[Array, Array, Array]:
            features = Features(self.signals, valid.users[asked])
            items, inputs = self._shortlist(features, _allowed(valid, asked, data), HEAD_PLACES)
            liked = np.take_along_axis(valid.targets[asked].toarray(), items, 1) * (items != NO_ITEM) > 0
            return inputs, liked, items != NO_ITEM

        if not (found := in_threads(shortlists, batches := _answerable(valid))):
            return FIRST_HEAD
        inputs, liked, is_listed = map(np.concatenate, zip(*found, strict=True))
        n_targets = np.diff(valid.targets.indptr)[np.concatenate(batches)]

        def fitted() -> tuple[Head, float]:
            head = fit_ranking_head(inputs, liked, is_listed, PRIOR)
            order = np.argsort(np.where(is_listed, -inputs @ head_weights(head, PRIOR), np.inf))
            return head, ranking_metric("ndcg", 20, np.take_along_axis(liked, order, 1), n_targets).mean()

        head, figure = fitted()
        if self.submodels and self.settings.transformer == "auto":
            inputs[..., list(PRIOR).index(SASREC)] = 0
            plain_head, plain_figure = fitted()
            if figure <= (1 + LEAST_TRANSFORMER_GAIN) * plain_figure:
                head, self.submodels = plain_head, {}
        return head

    def _shortlist(self, features: Features, allowed: Allowed, length: int) -> tuple[Array, Array]:
        """The allowed items that are best by the linear score and the transformer's, and their `_head_inputs`."""
        head = self.choices["ranking"]
        weights = head["linear"] * self.network.linear
        weights[HEAD_COLUMNS] += head_weights(head, HEAD_FEATURES)
        scores = features.linear_scores(weights / self.scaler.deviations)
        if not self.submodels:
            items = allowed.best(scores, length).items
            return items, self._head_inputs(features.at(items))
        transformer = self.submodels[SASREC].score_items(features.users)
        items = allowed.best(scores + np.float32(head[SASREC]) * transformer, length).items
        return items, self._head_inputs(features.at(items), np.take_along_axis(transformer, items, 1))

    def _head_inputs(self, inputs: Array, transformer: Array | float = 0) -> Array:
        """[batch, places, len(PRIOR)]"""
        standard = self.scaler.apply(inputs)
        linear = standard @ self.network.linear
        columns = [linear, self.network.scores(standard) - linear, np.full_like(linear, transformer)]
        return np.dstack([*columns, standard[..., HEAD_COLUMNS]])

    def _scores(self, head_inputs: Array) -> Array:
        return head_inputs @ head_weights(self.choices["ranking"], PRIOR)

    def _in_batches(self, users: Users, items: Array, score: Callable[[Array], Array]) -> Array:
        """`score` of the features of `items`."""
        scores = np.empty(items.shape, np.float32)
        for span in _spans(len(users), users.n_items, items.shape[1]):
            scores[span] = score(Features(self.signals, users[span]).at(items[span]))
        return scores

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        shape, length = (len(users), min(k, users.n_items)), max(self.settings.shortlist, k)
        lists = Lists(np.empty(shape, np.int64), np.empty(shape, np.float32))
        by_moment = np.argsort(users.moments, kind="stable")  # Queries of one day share their trends.
        for span in _spans(len(users), users.n_items, length):
            asked = by_moment[span]
            items, inputs = self._shortlist(Features(self.signals, users[asked]), allowed[asked], length)
            scores = np.where(items == NO_ITEM, -np.inf, self._scores(inputs))
            best = np.lexsort((items, -scores))[:, :k]
            lists.items[asked], lists.scores[asked] = (np.take_along_axis(each, best, 1) for each in (items, scores))
        return lists

    def score_candidates(self, users: Users, items: Array) -> Array:
        scores = self._in_batches(users, items, lambda inputs: self._scores(self._head_inputs(inputs)))
        if self.submodels:
            scores += self.choices["ranking"][SASREC] * self.submodels[SASREC].score_candidates(users, items)
        return scores

    def score_items(self, users: Users) -> Array:
        return self.score_candidates(users, _every_item(users))

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        order = np.argsort(positions, kind="stable")
        places = np.empty(len(order), np.int64)
        places[order] = np.arange(len(order)) - np.searchsorted(positions[order], positions[order])
        padded = np.zeros((len(users), places.max(initial=0) + 1), np.int64)
        padded[positions, places] = items
        return self.score_candidates(users, padded)[positions, places]

    def graph_scores(self, users: Users) -> Array:
        return self.graph_candidates(users, _every_item(users))

    def graph_candidates(self, users: Users, items: Array) -> Array:
        """What the scores lose without the features that rest on facts alone, and without the transformer's facts."""
        kept = ~np.isin(FEATURES, GRAPH_FEATURES)

        def loss(inputs: Array) -> Array:
            return self._scores(self._head_inputs(inputs) - self._head_inputs(inputs * kept))

        losses = self._in_batches(users, items, loss)
        if self.submodels:
            losses += np.float32(self.choices["ranking"][SASREC]) * self.submodels[SASREC].graph_candidates(
                users, items
            )
        return losses

    def state(self) -> State:
        return self.signals.state() | arrays_of("scaler", self.scaler) | arrays_of("network", self.network)

    def restore(self, state: State, graph: Graph) -> None:
        self.signals = TimedSignals.from_state(state)
        self.scaler = Scaler(**arrays_under("scaler", state))
        self.network = StackingNetwork(**arrays_under("network", state))


def _lists(
    signals: TimedSignals, holdout: Holdout, data: TrainingData, random: np.random.Generator
) -> list[TrainingLists]:
    def draw(task: tuple[Array, Any]) -> TrainingLists:
        asked, own_random = task
        features = Features(signals, holdout.users[asked])
        scores = features.linear_scores(START_WEIGHTS)
        return draw_lists(features, _allowed(holdout, asked, data).mask(scores), holdout.targets[asked], own_random)

    batches = _answerable(holdout)
    return in_threads(draw, zip(batches, random.spawn(len(batches)), strict=True))


def _answerable(holdout: Holdout) -> list[Array]:
    """Batches of the queries that have a history and a target, in order of time."""
    asked = np.flatnonzero((np.diff(holdout.targets.indptr) > 0) & (holdout.users.events.sizes > 0))
    asked = asked[np.argsort(holdout.users.moments[asked], kind="stable")]
    return [asked[span] for span in _spans(len(asked), holdout.users.n_items, 1)]


def _allowed(holdout: Holdout, asked: Array, data: TrainingData) -> Allowed:
    return Allowed(data.catalogue.editions.barred(holdout.past.take(asked), holdout.repeats))


def _every_item(users: Users) -> Array:
    return np.tile(np.arange(users.n_items), (len(users), 1))


def _spans(n_users: int, n_items: int, places: int) -> Iterator[slice]:
    """Batches whose arrays stay in the processor's cache."""
    size = max(1, min(SCORES_PER_BATCH // n_items, PAIRS_PER_BATCH // max(places, 1)))
    return (slice(start, start + size) for start in range(0, n_users, size))
