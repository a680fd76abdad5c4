"""Fusion: PRKG-DI, linear item models, graph similarity and popularity in one learned combination."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from kgrec.models.arrays import Array, State, entry_rows
from kgrec.models.baselines.ease import Ease, EaseSettings
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fusion import heads
from kgrec.models.fusion.lists import TrainingLists, out_of_fold_lists, standardiser_for
from kgrec.models.fusion.network import StackingNetwork, Standardiser, arrays_of, arrays_under, linear_scores
from kgrec.models.fusion.network_training import train_network, untrained_network
from kgrec.models.fusion.scaling import averaging
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.signal_fitting import SignalFitter
from kgrec.models.fusion.signals import (
    GRAPH_SIGNALS,
    PAIR_SIGNALS,
    SIGNALS,
    PairSignalValues,
    Signals,
    SignalValues,
    batch_spans,
)
from kgrec.models.graph import Graph
from kgrec.models.numerics.regression import item_regression
from kgrec.models.numerics.topk import NO_ITEM, best_items
from kgrec.models.settings import Between
from kgrec.models.system.progress import progress_bar

SUBMODEL = "prkg-di"
FEW_USERS = 4
PAIR_COST = 12
"""What PRKG-DI's score of one pair costs, in scores of its whole-catalogue product for a wide batch."""
EXPLAINED_PLACES = 20
RANKING_COLUMNS = [SIGNALS.index(name) for name in heads.RANKING_INPUTS[len(heads.MODELS) :]]
CLICK_COLUMNS = [SIGNALS.index(name) for name in heads.CLICK_INPUTS[len(heads.MODELS) : -1]]


class Fusion(Model[FusionSettings]):
    """score(u, i) = a network(s) + b prkg-di(u, i) + c . s, for the vector s of signals about u and i.

    The network learns from training positives that are hidden from the signals a fold at a time: stacking
    (Wolpert, Neural Networks 1992). Validation then sets a, b and c, once for lists and once for clicks.
    """

    name = "fusion"
    Settings = FusionSettings
    submodel_names = (SUBMODEL,)
    search_space = {
        "graph_weight": Between(0.1, 30.0, log=True),
        "rank": (64, 128, 256),
        "folds": (4, 6, 10),
        "hidden": (16, 32, 64),
        "epochs": Between(10, 80, log=True),
        "learning_rate": Between(0.003, 0.03, log=True),
    }

    signals: Signals
    standardiser: Standardiser
    network: StackingNetwork
    n_relations: int

    def wanted_embedding(self) -> EmbeddingSettings | None:
        method = self.settings.embedding
        return None if method == "none" else EmbeddingSettings(method=method, dim=self.settings.embedding_dim)

    def fit(self, data: TrainingData, run: Run) -> None:
        self.submodels = {SUBMODEL: run.submodels[SUBMODEL]}
        self.n_relations = data.graph.n_relations
        self.choices = dict(run.choices or {"regularisation": self._regularisation(data)})
        with progress_bar("Fitting fusion"):
            fitter = SignalFitter(self.settings, self.choices["regularisation"], data.graph, run.embeddings, run.seed)
            self._fit_network(fitter, data, np.random.default_rng(run.seed))
            if run.choices is None:
                self.choices |= self._fit_heads(data)

    def _regularisation(self, data: TrainingData) -> float:
        if self.settings.regularisation is not None:
            return self.settings.regularisation
        regression = item_regression(data.positives, self.settings.memory_mb)
        return Ease(EaseSettings()).best_regularisation(regression, data, Run().objective)

    def _fit_network(self, fitter: SignalFitter, data: TrainingData, random: np.random.Generator) -> None:
        self.signals = fitter.fit(data.positives, data.ratings)
        self.standardiser = standardiser_for(self.signals, data.positives)
        self.network = untrained_network(self.settings.hidden, random)
        lists = list(out_of_fold_lists(fitter, data, random))
        if lists:
            self.network = train_network(self.network, TrainingLists.joined(lists), self.settings, random)

    def _fit_heads(self, data: TrainingData) -> dict[str, Any]:
        valid = validation_queries(data)
        users, wanted, rows = valid.users, valid.targets, valid.pairs
        positions = np.searchsorted(valid.numbers, rows.users)
        shape = (len(users), min(self.settings.shortlist, data.n_items))
        inputs = np.empty((*shape, len(heads.RANKING_INPUTS)), np.float32)
        liked, allowed = np.empty(shape, bool), np.empty(shape, bool)
        for span, batch, values in self._signal_values(users):
            _, items = self._shortlist(values)
            inputs[span] = self._ranking_inputs(
                values.inputs(np.arange(len(batch)), items), self._submodel_scores(batch, items)
            )
            liked[span] = np.take_along_axis(wanted[span].toarray(), items, 1) > 0
            allowed[span] = np.take_along_axis(batch.history.toarray(), items, 1) == 0
        return {
            "ranking": heads.fit_ranking_head(inputs, liked, allowed),
            "click": heads.fit_click_head(self._click_inputs(users, positions, rows.items), rows.labels),
        }

    def _batches(self, users: Users) -> Iterator[tuple[slice, Users]]:
        return ((span, users[span]) for span in batch_spans(*users.history.shape))

    def _signal_values(self, users: Users) -> Iterator[tuple[slice, Users, SignalValues]]:
        return ((span, batch, SignalValues(self.signals, batch.history)) for span, batch in self._batches(users))

    def _shortlist(self, values: SignalValues) -> tuple[Array, Array]:
        """[batch, n_items] linear scores, and [batch, places] the best items that are not in the history."""
        scores = linear_scores(values, self.standardiser, self.network.linear)
        known = entry_rows(values.history), values.history.indices
        theirs, scores[known] = scores[known], np.finfo(np.float32).min
        items = best_items(scores, self.settings.shortlist)
        scores[known] = theirs
        return scores, items

    def _submodel_scores(self, users: Users, items: Array) -> Array:
        """PRKG-DI's scores of `items` [batch, places]."""
        if len(users) > FEW_USERS and PAIR_COST * items.shape[1] > users.history.shape[1]:
            return np.take_along_axis(self.submodels[SUBMODEL].score_items(users), items, 1)
        positions = np.arange(len(users)).repeat(items.shape[1])
        return self.submodels[SUBMODEL].score_pairs(users, positions, items.ravel()).reshape(items.shape)

    def _ranking_inputs(self, inputs: Array, prkg: Array) -> Array:
        standard = self.standardiser.apply(inputs)
        return np.dstack([self.network.scores(standard), prkg, standard[..., RANKING_COLUMNS]])

    def _click_inputs(self, users: Users, positions: Array, items: Array) -> Array:
        inputs = np.ones((len(items), len(heads.CLICK_INPUTS)), np.float32)
        for span, batch in self._batches(users):
            values = PairSignalValues(self.signals, batch.history)
            here = np.flatnonzero((positions >= span.start) & (positions < span.stop))
            places, chosen = positions[here] - span.start, items[here].astype(np.int64)
            standard = self.standardiser.apply(values.inputs(places, chosen[:, None]))[:, 0]
            prkg = self.submodels[SUBMODEL].score_pairs(batch, places, chosen)
            inputs[here, :-1] = np.column_stack([self.network.scores(standard), prkg, standard[:, CLICK_COLUMNS]])
        return inputs

    def _reordered(self, inputs: Array, prkg: Array, floor: Array) -> Array:
        """The ranking head's scores, bent to stay over `floor`, where the items outside the shortlist begin."""
        weights = heads.head_weights(self.choices["ranking"], heads.RANKING_INPUTS)
        return floor + np.logaddexp(0, self._ranking_inputs(inputs, prkg) @ weights - floor)

    def score_items(self, users: Users) -> Array:
        result = np.empty(users.history.shape, np.float32)
        for span, batch, values in self._signal_values(users):
            scores, items = self._shortlist(values)
            floor = np.take_along_axis(scores, items, 1).min(1, keepdims=True)
            inputs = values.inputs(np.arange(len(batch)), items)
            np.put_along_axis(scores, items, self._reordered(inputs, self._submodel_scores(batch, items), floor), 1)
            result[span] = scores
        return result

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        weights = heads.head_weights(self.choices["click"], heads.CLICK_INPUTS)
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
            muted_prkg = prkg - np.take_along_axis(self.submodels[SUBMODEL].graph_scores(batch), items, 1)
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
