"""The fit and the scores of `fusion` under a split in time."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, State, spans
from kgrec.models.contract import Model, Run, pairs_as_candidates
from kgrec.models.data import Allowed, Interactions, Lists, TrainingData, Users
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.queries import is_stored
from kgrec.models.data.trends import Timeline
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fusion.facts import GraphFeatures
from kgrec.models.fusion.heads import LEAST_GAIN, Head, Prior, fit_ranking_head, head_weights, shortlist_ndcg
from kgrec.models.fusion.network import StackingNetwork, TrainingLists, arrays_of, arrays_under, untrained_network
from kgrec.models.fusion.nominees import BY_SPREAD, Draws, for_every_item
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.timed.features import FEATURES, GRAPH_FEATURES, N_DENSE, Features, LinearScore
from kgrec.models.fusion.timed.history import Occasions
from kgrec.models.fusion.timed.rehearsal import draw_lists, rehearsals
from kgrec.models.fusion.timed.scaler import Scaler
from kgrec.models.fusion.timed.signal_fitting import Contents, fit_signals
from kgrec.models.fusion.timed.signals import TimedSignals
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import is_large
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM
from kgrec.models.system.caching import shared_property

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
LISTS, EPOCHS = 20_000, 5
REFIT_RATE = 0.5
"""A refit's share of the learning rate."""
HEAD_PLACES = 150
PAIRS_PER_BATCH = 60_000
SCORES_PER_BATCH = 600_000
LARGE_BATCH = 48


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

        twin, pieces = run.twin if isinstance(run.twin, TimedFusion) else None, []
        # A twin's network needs only to catch up, on one rehearsal.
        for rehearsal in islice(rehearsals(data, self.settings.lists or LISTS, random), 1 if twin else None):
            pieces += _lists(signals_of(rehearsal.events, rehearsal.anonymous), rehearsal.holdouts, data, random)
        self.signals = signals_of(data.events, data.anonymous)
        self._fit_network(pieces, data, twin, random)

        self.choices = dict(run.choices or {"timed": True, "ranking": FIRST_HEAD})
        if run.choices is None:
            self.choices["ranking"] = self._fit_head(data)
            self.__dict__.pop("_linear", None)

    def reduce_to_twin(self) -> None:
        super().reduce_to_twin()
        for name in ("signals", "_linear"):
            vars(self).pop(name, None)

    def _fit_network(
        self, pieces: list[TrainingLists], data: TrainingData, twin: "TimedFusion | None", random: np.random.Generator
    ) -> None:
        from kgrec.models.fusion.network_training import train_network  # Scoring never pays for torch.

        lists = TrainingLists.joined(pieces) if pieces else None
        pieces.clear()
        if lists is None:  # Too few events to rehearse on.
            someone = Features(self.signals, data.users(np.arange(1)))
            self.scaler = Scaler.of(someone.at(np.arange(min(data.n_items, PAIRS_PER_BATCH))[None]))
        else:
            self.scaler = Scaler.of(lists.inputs[:, lists.n_targets :])
        if twin is None:
            self.network = untrained_network(START_WEIGHTS * self.scaler.deviations, self.settings.hidden, random)
        else:
            self.scaler, self.network = twin.scaler.widened(self.scaler), twin.network
        if lists is not None:
            for span in spans(len(lists.inputs), 500):
                lists.inputs[span] = self.scaler.apply(lists.inputs[span])
            epochs, rate = self.settings.epochs or EPOCHS, self.settings.learning_rate * (REFIT_RATE if twin else 1)
            self.network = train_network(self.network, lists, epochs, rate, random, N_DENSE)

    def _fit_head(self, data: TrainingData) -> Head:
        valid = validation_queries(data)

        def shortlists(asked: Array) -> tuple[Array, Array, Array]:
            features = Features(self.signals, valid.users[asked])
            items, inputs = self._shortlist(features, _allowed(valid, asked, data), min(HEAD_PLACES, data.n_items))
            liked = is_stored(valid.targets[asked], items) & (items != NO_ITEM)
            return inputs, liked, items != NO_ITEM

        if not (found := in_threads(shortlists, batches := _answerable(valid))):
            return FIRST_HEAD
        inputs, liked, is_listed = map(np.concatenate, zip(*found, strict=True))
        n_targets = np.diff(valid.targets.indptr)[np.concatenate(batches)]

        def fitted() -> tuple[Head, float]:
            head = fit_ranking_head(inputs, liked, is_listed, PRIOR)
            return head, shortlist_ndcg(inputs @ head_weights(head, PRIOR), liked, is_listed, n_targets)

        head, figure = fitted()
        if self.submodels and self.settings.transformer == "auto":
            inputs[..., list(PRIOR).index(SASREC)] = 0
            plain_head, plain_figure = fitted()
            if figure <= (1 + LEAST_GAIN) * plain_figure:
                head, self.submodels = plain_head, {}
        return head

    @shared_property
    def _linear(self) -> LinearScore:
        """As much of the head's score as is cheap for the whole catalogue."""
        head = self.choices["ranking"]
        weights = head["linear"] * self.network.linear
        weights[HEAD_COLUMNS] += head_weights(head, HEAD_FEATURES)
        return LinearScore(self.signals, weights / self.scaler.deviations)

    def _shortlist(self, features: Features, allowed: Allowed, length: int) -> tuple[Array, Array]:
        """The allowed items that are best by the linear score and the transformer's, and their `_head_inputs`."""
        if is_large(features.users.n_items):
            return self._best_nominees(features, allowed, length)
        scores = self._linear.whole(features)
        if not self.submodels:
            items = allowed.best(scores, length).items
            return items, self._head_inputs(features.at(items))
        transformer = self.submodels[SASREC].score_items(features.users)
        items = allowed.best(scores + np.float32(self.choices["ranking"][SASREC]) * transformer, length).items
        return items, self._head_inputs(features.at(items), np.take_along_axis(transformer, items, 1))

    def _best_nominees(self, features: Features, allowed: Allowed, length: int) -> tuple[Array, Array]:
        users, transformer = features.users, self.submodels.get(SASREC)
        others = [transformer.retrieve(users, BY_SPREAD, allowed).items] if transformer else []
        items = self._linear.nominees(features, allowed, length, others)
        theirs = transformer.score_candidates(users, np.maximum(items, 0)) if transformer else 0
        inputs = self._head_inputs(features.at(items), theirs)
        best = np.argpartition(np.where(items == NO_ITEM, np.inf, -self._scores(inputs)), length - 1)[:, :length]
        return np.take_along_axis(items, best, 1), inputs[np.arange(len(best))[:, None], best]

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
        shape, length = (len(users), min(k, users.n_items)), min(max(self.settings.shortlist, k), users.n_items)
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
        return for_every_item(self.score_candidates, users)

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        return pairs_as_candidates(self.score_candidates, users, positions, items)

    def graph_scores(self, users: Users) -> Array:
        return for_every_item(self.graph_candidates, users)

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
    signals: TimedSignals, holdouts: list[Holdout], data: TrainingData, random: np.random.Generator
) -> list[TrainingLists]:
    linear, draws = LinearScore(signals, START_WEIGHTS), Draws(signals.trends.counts[1].latest)

    def draw(task: tuple[tuple[Holdout, Array], Any]) -> TrainingLists:
        (holdout, asked), own_random = task
        features, allowed = Features(signals, holdout.users[asked]), _allowed(holdout, asked, data)
        return draw_lists(features, linear, draws, allowed, holdout.targets[asked], own_random)

    batches = [(holdout, asked) for holdout in holdouts for asked in _answerable(holdout)]
    return in_threads(draw, zip(batches, random.spawn(len(batches)), strict=True))


def _answerable(holdout: Holdout) -> list[Array]:
    """Batches of the queries that have a history and a target, in order of time."""
    asked = np.flatnonzero((np.diff(holdout.targets.indptr) > 0) & (holdout.users.events.sizes > 0))
    asked = asked[np.argsort(holdout.users.moments[asked], kind="stable")]
    return [asked[span] for span in _spans(len(asked), holdout.users.n_items, 1)]


def _allowed(holdout: Holdout, asked: Array, data: TrainingData) -> Allowed:
    return Allowed(data.catalogue.editions.barred(holdout.past.take(asked), holdout.repeats))


def _spans(n_users: int, n_items: int, places: int) -> Iterator[slice]:
    """Batches whose arrays stay in the processor's cache."""
    by_catalogue = LARGE_BATCH if is_large(n_items) else SCORES_PER_BATCH // n_items
    return spans(n_users, min(by_catalogue, PAIRS_PER_BATCH // max(places, 1)))
