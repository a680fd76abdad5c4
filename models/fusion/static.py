"""The fit and the scores of `fusion` under a random or ready-made split."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from scipy.sparse import eye_array

from kgrec.models.arrays import Array, State
from kgrec.models.contract import Model, Run, pairs_as_candidates
from kgrec.models.data import Allowed, Lists, TrainingData, Users
from kgrec.models.data.queries import is_stored
from kgrec.models.evaluation.metrics import auc
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.fusion import heads
from kgrec.models.fusion.heads import Head, Prior
from kgrec.models.fusion.lists import out_of_fold_lists, standardiser_for
from kgrec.models.fusion.network import StackingNetwork, TrainingLists, arrays_of, arrays_under, untrained_network
from kgrec.models.fusion.nominees import for_every_item, nominees
from kgrec.models.fusion.scaling import averaging
from kgrec.models.fusion.settings import FusionSettings
from kgrec.models.fusion.signal_fitting import SignalFitter
from kgrec.models.fusion.signals import (
    GRAPH_SIGNALS,
    ITEM_SIGNALS,
    PAIR_SIGNALS,
    SIGNALS,
    Signals,
    SignalValues,
    batch_spans,
)
from kgrec.models.fusion.standardiser import Standardiser, linear_queries, linear_scores
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import VectorIndex, is_large
from kgrec.models.numerics.regression import usual_penalty
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, best_items
from kgrec.models.system.caching import shared_property

PRKG_DI = "prkg-di"
LEAST_AUC_GAIN = 0.002
EXPLAINED_PLACES = 20
EPOCHS = 30
START = {"regression": 0.3, "walk": 0.3, "fact_walk": 0.3, "popularity": 0.3}
MODELS: Prior = {"network": (1, 1), PRKG_DI: (0, 1)}
RANKING_PRIOR = MODELS | dict.fromkeys((*PAIR_SIGNALS, "popularity"), (0, 0.1))
CLICK_PRIOR = MODELS | dict.fromkeys((*PAIR_SIGNALS, *ITEM_SIGNALS), (0, 0.1)) | {"constant": (0, 1)}
"""No signal of the user alone: under a random split, a short history foretells held-out positives, taste aside."""
RANKING_COLUMNS = [SIGNALS.index(name) for name in RANKING_PRIOR if name in SIGNALS]
CLICK_COLUMNS = [SIGNALS.index(name) for name in CLICK_PRIOR if name in SIGNALS]
BY_FACTS, PERSONAL = np.isin(SIGNALS, GRAPH_SIGNALS), np.isin(SIGNALS, PAIR_SIGNALS)


class StaticFusion(Model[FusionSettings]):
    """The network finds training positives that are hidden a fold at a time. One head ranks, and one scores clicks."""

    signals: Signals
    standardiser: Standardiser
    network: StackingNetwork
    n_relations: int

    def fit(self, data: TrainingData, run: Run) -> None:
        self.submodels, self.n_relations = dict(run.submodels), data.graph.n_relations
        self.choices = dict(
            run.choices or {"regularisation": self.settings.regularisation or usual_penalty(data.positives)}
        )
        fitter = SignalFitter(self.settings, self.choices["regularisation"], data.graph, run.embeddings, run.seed)
        self.signals = fitter.fit(data.positives, data.ratings)
        self.standardiser = standardiser_for(self.signals, data.positives)
        if isinstance(run.twin, StaticFusion):
            self.network = run.twin.network
        else:
            self.network = self._fit_network(fitter, data, np.random.default_rng(run.seed))
        if run.choices is None:
            self._fit_heads(data)

    def _fit_network(self, fitter: SignalFitter, data: TrainingData, random: np.random.Generator) -> StackingNetwork:
        from kgrec.models.fusion.network_training import train_network  # Scoring and a refit never pay for torch.

        linear = np.array([START.get(name, 0) for name in SIGNALS], np.float32)
        network = untrained_network(linear, self.settings.hidden, random)
        if not (lists := list(out_of_fold_lists(fitter, data, random))):
            return network
        epochs, rate = self.settings.epochs or EPOCHS, self.settings.learning_rate
        return train_network(network, TrainingLists.joined(lists), epochs, rate, random)

    def _fit_heads(self, data: TrainingData) -> None:
        """With PRKG-DI, unless both heads do as well without it."""
        valid = validation_queries(data)
        users, rows, n_targets = valid.users, valid.pairs, np.diff(valid.targets.indptr)
        shape = (len(users), min(self.settings.shortlist, data.n_items))
        inputs = np.empty((*shape, len(RANKING_PRIOR)), np.float32)
        liked, is_listed = np.empty(shape, bool), np.empty(shape, bool)

        def shortlist(span: slice) -> None:
            values = SignalValues(self.signals, users[span].history)
            items = self._unseen_shortlist(values)
            inputs[span] = self._ranking_inputs(values.inputs(items), self._submodel_scores(users[span], items))
            is_listed[span] = Allowed(values.history).permits(items)
            liked[span] = is_stored(valid.targets[span], items) & is_listed[span]

        in_threads(shortlist, batch_spans(len(users), data.n_items))
        clicks = self._click_inputs(users, np.searchsorted(valid.numbers, rows.users), rows.items)

        def fitted() -> tuple[dict[str, Head], float, float]:
            ranking = heads.fit_ranking_head(inputs, liked, is_listed, RANKING_PRIOR)
            click = heads.fit_click_head(clicks, rows.labels, CLICK_PRIOR)
            ndcg = heads.shortlist_ndcg(
                inputs @ heads.head_weights(ranking, RANKING_PRIOR), liked, is_listed, n_targets
            )
            click_auc = auc(rows.labels, clicks @ heads.head_weights(click, CLICK_PRIOR))
            return {"ranking": ranking, "click": click}, ndcg, click_auc

        found, ndcg, click_auc = fitted()
        inputs[..., list(MODELS).index(PRKG_DI)] = clicks[:, list(MODELS).index(PRKG_DI)] = 0
        plain, plain_ndcg, plain_auc = fitted()
        if ndcg <= (1 + heads.LEAST_GAIN) * plain_ndcg and click_auc <= plain_auc + LEAST_AUC_GAIN:
            found, self.submodels = plain, {}
        self.choices |= found

    def _signal_values(self, users: Users) -> Iterator[tuple[slice, Users, SignalValues]]:
        for span in batch_spans(len(users), users.n_items):
            yield span, (batch := users[span]), SignalValues(self.signals, batch.history)

    def _shortlist(self, values: SignalValues, among: Array | None = None, k: int = 0) -> tuple[Array, Array]:
        """[batch, n_items] linear scores, and [batch, places] the best items of `among` that are not in the history."""
        scores = linear_scores(values, self.standardiser, self.network.linear)
        open_scores = Allowed(values.history, among).mask(scores.copy())
        np.maximum(open_scores, np.finfo(np.float32).min, out=open_scores)
        return scores, best_items(open_scores, max(self.settings.shortlist, k))

    def _unseen_shortlist(self, values: SignalValues) -> Array:
        """`_shortlist`'s items, on a catalogue of any size."""
        if not is_large(values.history.shape[1]):
            return self._shortlist(values)[1]
        unseen = Allowed(values.history)
        items = self._nominees(values, unseen, self.settings.shortlist)
        scores = self.standardiser.apply(values.inputs(items)) @ self.network.linear
        return unseen.best_among(items, scores, self.settings.shortlist).items

    def _nominees(self, values: SignalValues, allowed: Allowed, k: int) -> Array:
        queries = linear_queries(values, self.network.linear / self.standardiser.deviations)
        return nominees(allowed, k, self._index, queries, values.spreads, values.history)

    @shared_property
    def _index(self) -> VectorIndex:
        """Histories of one item each show which columns matter."""
        some = eye_array(len(self.signals.items), dtype=np.float32, format="csr")[self.signals.most_liked]
        typical = linear_queries(SignalValues(self.signals, some), self.network.linear / self.standardiser.deviations)
        return VectorIndex(self.signals.vectors, typical)

    def _submodel_scores(self, users: Users, items: Array) -> Array:
        """PRKG-DI's scores of `items` [batch, places]."""
        if not self.submodels:
            return np.zeros(items.shape, np.float32)
        return self.submodels[PRKG_DI].score_candidates(users, np.maximum(items, 0))

    def _ranking_inputs(self, inputs: Array, prkg: Array) -> Array:
        standard = self.standardiser.apply(inputs)
        return np.dstack([self.network.scores(standard), prkg, standard[..., RANKING_COLUMNS]])

    def _ranked(self, inputs: Array, prkg: Array) -> Array:
        """The ranking head's scores."""
        standard, weights = self.standardiser.apply(inputs), heads.head_weights(self.choices["ranking"], RANKING_PRIOR)
        of_signals = np.zeros(len(SIGNALS), np.float32)
        of_signals[RANKING_COLUMNS] = weights[len(MODELS) :]
        return weights[0] * self.network.scores(standard) + weights[1] * prkg + standard @ of_signals

    def _click_inputs(self, users: Users, positions: Array, items: Array) -> Array:
        def of_candidates(some: Users, candidates: Array) -> Array:
            return np.concatenate([values.inputs(candidates[span]) for span, _, values in self._signal_values(some)])

        standard = self.standardiser.apply(pairs_as_candidates(of_candidates, users, positions, items, len(SIGNALS)))
        prkg, ones = np.zeros(len(items), np.float32), np.ones(len(items), np.float32)
        if self.submodels and len(items):
            prkg = self.submodels[PRKG_DI].score_pairs(users, positions, items.astype(np.int64))
        return np.column_stack([self.network.scores(standard), prkg, standard[:, CLICK_COLUMNS], ones])

    def _reordered(self, inputs: Array, prkg: Array, floor: Array) -> Array:
        """The ranking head's scores, bent to stay over `floor`, where the items outside the shortlist begin."""
        return floor + np.logaddexp(0, self._ranked(inputs, prkg) - floor)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        found = []
        for span, batch, values in self._signal_values(users):
            if is_large(users.n_items):
                items = self._nominees(values, allowed[span], k)
                scores = self._ranked(values.inputs(items), self._submodel_scores(batch, items))
                found.append(allowed[span].best_among(items, scores, k))
            else:
                found.append(allowed[span].best(self._all_scores(batch, values, allowed.items, k), k))
        return Lists.stacked(found) if found else Lists.empty(0, min(k, users.n_items))

    def score_items(self, users: Users) -> Array:
        if is_large(users.n_items):
            return for_every_item(self.score_candidates, users)
        return self._in_batches(users, users.n_items, lambda _, batch, values: self._all_scores(batch, values))

    def score_candidates(self, users: Users, items: Array) -> Array:
        """On a large catalogue no item keeps its linear score, so none needs the shortlist to be placed."""
        if not is_large(users.n_items):
            return super().score_candidates(users, items)

        def score(span: slice, batch: Users, values: SignalValues) -> Array:
            return self._ranked(values.inputs(items[span]), self._submodel_scores(batch, items[span]))

        return self._in_batches(users, items.shape[1], score)

    def _in_batches(self, users: Users, places: int, score: Callable[[slice, Users, SignalValues], Array]) -> Array:
        result = np.empty((len(users), places), np.float32)
        for span, batch, values in self._signal_values(users):
            result[span] = score(span, batch, values)
        return result

    def _all_scores(self, users: Users, values: SignalValues, among: Array | None = None, k: int = 0) -> Array:
        """The shortlist is drawn from `among`, and has `k` places at least."""
        scores, items = self._shortlist(values, among, k)
        floor = np.take_along_axis(scores, items, 1).min(1, keepdims=True)
        reordered = self._reordered(values.inputs(items), self._submodel_scores(users, items), floor)
        np.put_along_axis(scores, items, reordered, 1)
        return scores

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        weights = heads.head_weights(self.choices["click"], CLICK_PRIOR)
        return self._click_inputs(users, positions, items) @ weights

    def graph_scores(self, users: Users) -> Array:
        """What the scores lose without the signals that rest on facts, and without PRKG-DI's facts."""
        if is_large(users.n_items):
            return for_every_item(self.graph_candidates, users)

        def score(span: slice, batch: Users, values: SignalValues) -> Array:
            scores, items = self._shortlist(values)
            floor = np.take_along_axis(scores, items, 1).min(1, keepdims=True)
            unrated = self.signals.item_signal("times_rated") == 0
            shares = np.where(unrated, self._linear_share(values, PERSONAL), self._linear_share(values, BY_FACTS))
            np.put_along_axis(
                shares, items, self._losses(batch, values, items, partial(self._reordered, floor=floor)), 1
            )
            return shares

        return self._in_batches(users, users.n_items, score)

    def graph_candidates(self, users: Users, items: Array) -> Array:
        if not is_large(users.n_items):
            return super().graph_candidates(users, items)
        return self._in_batches(
            users, items.shape[1], lambda span, batch, values: self._losses(batch, values, items[span], self._ranked)
        )

    def _losses(
        self, users: Users, values: SignalValues, items: Array, score: Callable[[Array, Array], Array]
    ) -> Array:
        inputs, prkg = values.inputs(items), self._submodel_scores(users, items)
        # Only facts can tie a history to an item that nobody has rated.
        unrated = self.signals.item_signal("times_rated")[items, None] == 0
        muted = np.where(np.where(unrated, PERSONAL, BY_FACTS), np.float32(0), inputs)
        muted_prkg = prkg - self.submodels[PRKG_DI].graph_candidates(users, items) if self.submodels else prkg
        return score(inputs, prkg) - score(muted, muted_prkg)

    def _linear_share(self, values: SignalValues, chosen: Array) -> Array:
        uncentred = replace(self.standardiser, means=np.zeros_like(self.standardiser.means))
        return linear_scores(values, uncentred, self.network.linear * chosen)

    def relation_weights(self, user: Users) -> Array | None:
        """Each relation's share of the walk through facts, from the user's history to their best items."""
        best = self.retrieve(user, EXPLAINED_PLACES, Allowed(user.history)).items[0]
        weights = self.signals.facts.walk_by_relation(averaging(user.history), best[best != NO_ITEM], self.n_relations)
        return weights / weights.sum() if weights.any() else None

    def state(self) -> State:
        return self.signals.state() | arrays_of("standardiser", self.standardiser) | arrays_of("network", self.network)

    def restore(self, state: State, graph: Graph) -> None:
        self.signals = Signals.from_state(state)
        self.standardiser = Standardiser(**arrays_under("standardiser", state))
        self.network = StackingNetwork(**arrays_under("network", state))
        self.n_relations = graph.n_relations
