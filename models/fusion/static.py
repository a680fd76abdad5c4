"""The fit and the scores of `fusion` under a random or ready-made split."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, State
from kgrec.models.baselines.ease import Ease, EaseSettings
from kgrec.models.contract import Model, Run
from kgrec.models.data import Allowed, Lists, TrainingData, Users
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fusion import heads
from kgrec.models.fusion.heads import Prior
from kgrec.models.fusion.lists import out_of_fold_lists, standardiser_for
from kgrec.models.fusion.network import StackingNetwork, TrainingLists, arrays_of, arrays_under
from kgrec.models.fusion.network_training import train_network, untrained_network
from kgrec.models.fusion.scaling import averaging
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.signal_fitting import SignalFitter
from kgrec.models.fusion.signals import (
    GRAPH_SIGNALS,
    ITEM_SIGNALS,
    PAIR_SIGNALS,
    SIGNALS,
    PairSignalValues,
    Signals,
    SignalValues,
    batch_spans,
)
from kgrec.models.fusion.standardiser import Standardiser, linear_scores
from kgrec.models.graph import Graph
from kgrec.models.numerics.regression import item_regression
from kgrec.models.numerics.topk import NO_ITEM, best_items

PRKG_DI = "prkg-di"
FEW_USERS = 4
PAIR_COST = 12
"""What PRKG-DI's score of one pair costs, in scores of its whole-catalogue product for a wide batch."""
EXPLAINED_PLACES = 20
EPOCHS = 30
START = {"regression": 0.3, "walk": 0.3, "fact_walk": 0.3, "popularity": 0.3}
MODELS: Prior = {"network": (1, 1), PRKG_DI: (0, 1)}
RANKING_PRIOR = MODELS | dict.fromkeys((*PAIR_SIGNALS, "popularity"), (0, 0.1))
CLICK_PRIOR = MODELS | dict.fromkeys((*PAIR_SIGNALS, *ITEM_SIGNALS), (0, 0.1)) | {"constant": (0, 1)}
"""No signal of the user alone: under a random split, a short history foretells held-out positives, taste aside."""
RANKING_COLUMNS = [SIGNALS.index(name) for name in RANKING_PRIOR if name in SIGNALS]
CLICK_COLUMNS = [SIGNALS.index(name) for name in CLICK_PRIOR if name in SIGNALS]


class StaticFusion(Model[FusionSettings]):
    """The network finds training positives that are hidden a fold at a time. One head ranks, and one scores clicks."""

    signals: Signals
    standardiser: Standardiser
    network: StackingNetwork
    n_relations: int

    def fit(self, data: TrainingData, run: Run) -> None:
        self.submodels = {PRKG_DI: run.submodels[PRKG_DI]}
        self.n_relations = data.graph.n_relations
        self.choices = dict(run.choices or {"regularisation": self._regularisation(data)})
        fitter = SignalFitter(self.settings, self.choices["regularisation"], data.graph, run.embeddings, run.seed)
        self._fit_network(fitter, data, np.random.default_rng(run.seed))
        if run.choices is None:
            self.choices |= self._fit_heads(data)

    def _regularisation(self, data: TrainingData) -> float:
        if self.settings.regularisation is not None:
            return self.settings.regularisation
        regression = item_regression(data.positives, self.settings.memory_mb, may_be_local=False)
        return Ease(EaseSettings()).best_regularisation(regression, data, Run().objective)

    def _fit_network(self, fitter: SignalFitter, data: TrainingData, random: np.random.Generator) -> None:
        self.signals = fitter.fit(data.positives, data.ratings)
        self.standardiser = standardiser_for(self.signals, data.positives)
        linear = np.array([START.get(name, 0) for name in SIGNALS], np.float32)
        self.network = untrained_network(linear, self.settings.hidden, random)
        lists = list(out_of_fold_lists(fitter, data, random))
        if lists:
            epochs, rate = self.settings.epochs or EPOCHS, self.settings.learning_rate
            self.network = train_network(self.network, TrainingLists.joined(lists), epochs, rate, random)

    def _fit_heads(self, data: TrainingData) -> dict[str, Any]:
        valid = validation_queries(data)
        users, wanted, rows = valid.users, valid.targets, valid.pairs
        positions = np.searchsorted(valid.numbers, rows.users)
        shape = (len(users), min(self.settings.shortlist, data.n_items))
        inputs = np.empty((*shape, len(RANKING_PRIOR)), np.float32)
        liked, allowed = np.empty(shape, bool), np.empty(shape, bool)
        for span, batch, values in self._signal_values(users):
            _, items = self._shortlist(values)
            inputs[span] = self._ranking_inputs(
                values.inputs(np.arange(len(batch)), items), self._submodel_scores(batch, items)
            )
            liked[span] = np.take_along_axis(wanted[span].toarray(), items, 1) > 0
            allowed[span] = np.take_along_axis(batch.history.toarray(), items, 1) == 0
        return {
            "ranking": heads.fit_ranking_head(inputs, liked, allowed, RANKING_PRIOR),
            "click": heads.fit_click_head(self._click_inputs(users, positions, rows.items), rows.labels, CLICK_PRIOR),
        }

    def _batches(self, users: Users) -> Iterator[tuple[slice, Users]]:
        return ((span, users[span]) for span in batch_spans(*users.history.shape))

    def _signal_values(self, users: Users) -> Iterator[tuple[slice, Users, SignalValues]]:
        return ((span, batch, SignalValues(self.signals, batch.history)) for span, batch in self._batches(users))

    def _shortlist(self, values: SignalValues, among: Array | None = None, k: int = 0) -> tuple[Array, Array]:
        """[batch, n_items] linear scores, and [batch, places] the best items of `among` that are not in the history."""
        scores = linear_scores(values, self.standardiser, self.network.linear)
        open_scores = Allowed(values.history, among).mask(scores.copy())
        return scores, best_items(np.maximum(open_scores, np.finfo(np.float32).min), max(self.settings.shortlist, k))

    def _submodel_scores(self, users: Users, items: Array) -> Array:
        """PRKG-DI's scores of `items` [batch, places]."""
        if len(users) > FEW_USERS and PAIR_COST * items.shape[1] > users.history.shape[1]:
            return np.take_along_axis(self.submodels[PRKG_DI].score_items(users), items, 1)
        positions = np.arange(len(users)).repeat(items.shape[1])
        return self.submodels[PRKG_DI].score_pairs(users, positions, items.ravel()).reshape(items.shape)

    def _ranking_inputs(self, inputs: Array, prkg: Array) -> Array:
        standard = self.standardiser.apply(inputs)
        return np.dstack([self.network.scores(standard), prkg, standard[..., RANKING_COLUMNS]])

    def _click_inputs(self, users: Users, positions: Array, items: Array) -> Array:
        inputs = np.ones((len(items), len(CLICK_PRIOR)), np.float32)
        for span, batch in self._batches(users):
            values = PairSignalValues(self.signals, batch.history)
            here = np.flatnonzero((positions >= span.start) & (positions < span.stop))
            places, chosen = positions[here] - span.start, items[here].astype(np.int64)
            standard = self.standardiser.apply(values.inputs(places, chosen[:, None]))[:, 0]
            prkg = self.submodels[PRKG_DI].score_pairs(batch, places, chosen)
            inputs[here, :-1] = np.column_stack([self.network.scores(standard), prkg, standard[:, CLICK_COLUMNS]])
        return inputs

    def _reordered(self, inputs: Array, prkg: Array, floor: Array) -> Array:
        """The ranking head's scores, bent to stay over `floor`, where the items outside the shortlist begin."""
        weights = heads.head_weights(self.choices["ranking"], RANKING_PRIOR)
        return floor + np.logaddexp(0, self._ranking_inputs(inputs, prkg) @ weights - floor)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        return allowed.best(self.score_items(users, allowed.items, k), k)

    def score_items(self, users: Users, among: Array | None = None, k: int = 0) -> Array:
        """The shortlist is drawn from `among`, and has `k` places at least."""
        result = np.empty(users.history.shape, np.float32)
        for span, batch, values in self._signal_values(users):
            scores, items = self._shortlist(values, among, k)
            floor = np.take_along_axis(scores, items, 1).min(1, keepdims=True)
            inputs = values.inputs(np.arange(len(batch)), items)
            np.put_along_axis(scores, items, self._reordered(inputs, self._submodel_scores(batch, items), floor), 1)
            result[span] = scores
        return result

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        weights = heads.head_weights(self.choices["click"], CLICK_PRIOR)
        return self._click_inputs(users, positions, items) @ weights

    def graph_scores(self, users: Users) -> Array:
        """What the scores lose without the signals that rest on facts, and without PRKG-DI's facts."""
        by_facts = np.isin(SIGNALS, GRAPH_SIGNALS)
        # Only facts can tie a history to an item that nobody has rated.
        unrated, personal = self.signals.item_signal("times_rated") == 0, np.isin(SIGNALS, PAIR_SIGNALS)
        result = np.empty(users.history.shape, np.float32)
        for span, batch, values in self._signal_values(users):
            scores, items = self._shortlist(values)
            floor = np.take_along_axis(scores, items, 1).min(1, keepdims=True)
            shares = np.where(unrated, self._linear_share(values, personal), self._linear_share(values, by_facts))
            inputs, prkg = values.inputs(np.arange(len(batch)), items), self._submodel_scores(batch, items)
            muted = np.where(np.where(unrated[items, None], personal, by_facts), np.float32(0), inputs)
            muted_prkg = prkg - np.take_along_axis(self.submodels[PRKG_DI].graph_scores(batch), items, 1)
            losses = self._reordered(inputs, prkg, floor) - self._reordered(muted, muted_prkg, floor)
            np.put_along_axis(shares, items, losses, 1)
            result[span] = shares
        return result

    def _linear_share(self, values: SignalValues, chosen: Array) -> Array:
        uncentred = replace(self.standardiser, means=np.zeros_like(self.standardiser.means))
        return linear_scores(values, uncentred, self.network.linear * chosen)

    def relation_weights(self, user: Users) -> Array | None:
        """Each relation's share of the walk through facts, from the user's history to their best items."""
        scores = self.score_items(user)
        scores[0, user.history.indices] = -np.inf
        best = best_items(scores, EXPLAINED_PLACES)[0]
        weights = self.signals.facts.walk_by_relation(averaging(user.history), best[best != NO_ITEM], self.n_relations)
        return weights / weights.sum() if weights.any() else None

    def state(self) -> State:
        return self.signals.state() | arrays_of("standardiser", self.standardiser) | arrays_of("network", self.network)

    def restore(self, state: State, graph: Graph) -> None:
        self.signals = Signals.from_state(state)
        self.standardiser = Standardiser(**arrays_under("standardiser", state))
        self.network = StackingNetwork(**arrays_under("network", state))
        self.n_relations = graph.n_relations
