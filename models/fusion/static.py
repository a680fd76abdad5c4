"""The fit and the scores of `fusion` under a random or ready-made split."""

from collections.abc import Callable, Iterator

import numpy as np

from kgrec.models.arrays import Array, State, spans
from kgrec.models.contract import Model, Run, pairs_as_candidates
from kgrec.models.data import Allowed, Lists, TrainingData, Users
from kgrec.models.data.queries import is_stored
from kgrec.models.evaluation.metrics import auc
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.evaluation.ranking import batch_size
from kgrec.models.fusion import heads
from kgrec.models.fusion.heads import Head, Prior
from kgrec.models.fusion.lists import out_of_fold_lists, standardiser_for
from kgrec.models.fusion.network import StackingNetwork, TrainingLists, arrays_of, arrays_under, untrained_network
from kgrec.models.fusion.nominees import for_every_item
from kgrec.models.fusion.scaling import averaging
from kgrec.models.fusion.screening import Screen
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
from kgrec.models.fusion.spreads import NUMBERS_IN_CACHE
from kgrec.models.fusion.standardiser import Standardiser
from kgrec.models.graph import Graph
from kgrec.models.numerics.regression import usual_penalty
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM, best_with_scores
from kgrec.models.system.caching import shared_property

PRKG_DI = "prkg-di"
LEAST_AUC_GAIN = 0.002
EXPLAINED_PLACES = 20
EPOCHS = 30
PAIRS_PER_BATCH, LEAST_PLACES = 80_000, 300
START = {"regression": 0.3, "walk": 0.3, "fact_walk": 0.3, "popularity": 0.3}
MODELS: Prior = {"network": (1, 1), PRKG_DI: (0, 1)}
RANKING_PRIOR = MODELS | dict.fromkeys((*PAIR_SIGNALS, "popularity"), (0, 0.1))
CLICK_PRIOR = MODELS | dict.fromkeys((*PAIR_SIGNALS, *ITEM_SIGNALS), (0, 0.1)) | {"constant": (0, 1)}
"""No signal of the user alone: under a random split, a short history foretells held-out positives, taste aside."""
RANKING_COLUMNS = [SIGNALS.index(name) for name in RANKING_PRIOR if name in SIGNALS]
CLICK_COLUMNS = [SIGNALS.index(name) for name in CLICK_PRIOR if name in SIGNALS]
BY_FACTS, PERSONAL = np.isin(SIGNALS, GRAPH_SIGNALS), np.isin(SIGNALS, PAIR_SIGNALS)


def _best_of(items: Array, scores: Array, k: int) -> Lists:
    """`Allowed.best_among` for a screen's candidates, which are distinct, allowed and in order already."""
    places, best = best_with_scores(np.where(items == NO_ITEM, np.float32(-np.inf), scores), k)
    return Lists(np.where(places == NO_ITEM, places, np.take_along_axis(items, places, 1)), best)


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
        screen = Screen(self.signals, self.standardiser, self.network.linear)

        def shortlist(span: slice) -> None:
            values, places = SignalValues(self.signals, users[span].history), self.settings.shortlist
            items = screen.candidates(values, unseen := Allowed(values.history), places, 2 * places)
            linear = self.standardiser.apply(values.inputs(items)) @ self.network.linear
            items = _best_of(items, linear, places).items
            inputs[span] = self._ranking_inputs(values.inputs(items), self._submodel_scores(users[span], items))
            is_listed[span] = unseen.permits(items)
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

    def reduce_to_twin(self) -> None:
        super().reduce_to_twin()
        for name in ("signals", "_screen"):
            vars(self).pop(name, None)

    def _signal_values(self, users: Users, places: int) -> Iterator[tuple[slice, Users, SignalValues]]:
        for span in spans(len(users), min(batch_size(users.n_items), PAIRS_PER_BATCH // max(places, LEAST_PLACES))):
            yield span, (batch := users[span]), SignalValues(self.signals, batch.history)

    @shared_property
    def _screen(self) -> Screen:
        """By all of the ranking head that is linear in the signals."""
        of_network, _, of_signals = self._ranking_weights()
        return Screen(self.signals, self.standardiser, of_network * self.network.linear + of_signals)

    def _submodel_scores(self, users: Users, items: Array) -> Array:
        """PRKG-DI's scores of `items` [batch, places]."""
        if not self.submodels:
            return np.zeros(items.shape, np.float32)
        return self.submodels[PRKG_DI].score_candidates(users, np.maximum(items, 0))

    def _ranking_inputs(self, inputs: Array, prkg: Array) -> Array:
        standard = self.standardiser.apply(inputs)
        return np.dstack([self.network.scores(standard), prkg, standard[..., RANKING_COLUMNS]])

    def _ranking_weights(self) -> tuple[float, float, Array]:
        """Of the network, of PRKG-DI, and of each of `SIGNALS`."""
        head = self.choices["ranking"]
        return head["network"], head[PRKG_DI], np.array([head.get(name, 0) for name in SIGNALS], np.float32)

    def _ranked(self, inputs: Array, prkg: Array) -> Array:
        """The ranking head's scores."""
        (of_network, of_prkg, of_signals), scores = self._ranking_weights(), np.empty(prkg.shape, np.float32)
        for span in spans(len(inputs), NUMBERS_IN_CACHE // max(1, 4 * inputs[:1].size)):
            standard = self.standardiser.apply(inputs[span])
            scores[span] = of_network * self.network.scores(standard) + of_prkg * prkg[span] + standard @ of_signals
        return scores

    def _click_inputs(self, users: Users, positions: Array, items: Array) -> Array:
        def of_candidates(some: Users, candidates: Array) -> Array:
            batches = self._signal_values(some, candidates.shape[1])
            return np.concatenate([values.inputs(candidates[span]) for span, _, values in batches])

        standard = self.standardiser.apply(pairs_as_candidates(of_candidates, users, positions, items, len(SIGNALS)))
        prkg, ones = np.zeros(len(items), np.float32), np.ones(len(items), np.float32)
        if self.submodels and len(items):
            prkg = self.submodels[PRKG_DI].score_pairs(users, positions, items.astype(np.int64))
        return np.column_stack([self.network.scores(standard), prkg, standard[:, CLICK_COLUMNS], ones])

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        found = []
        for span, batch, values in self._signal_values(users, max(k, self.settings.shortlist)):
            items = self._screen.candidates(values, allowed[span], k, self.settings.shortlist)
            found.append(_best_of(items, self._scores(batch, values, items), k))
        return Lists.stacked(found) if found else Lists.empty(0, min(k, users.n_items))

    def score_items(self, users: Users) -> Array:
        return for_every_item(self.score_candidates, users)

    def score_candidates(self, users: Users, items: Array) -> Array:
        return self._in_batches(self._scores, users, items)

    def _scores(self, users: Users, values: SignalValues, items: Array) -> Array:
        return self._ranked(values.inputs(items), self._submodel_scores(users, items))

    def _in_batches(self, score: Callable[[Users, SignalValues, Array], Array], users: Users, items: Array) -> Array:
        result = np.empty(items.shape, np.float32)
        for span, batch, values in self._signal_values(users, items.shape[1]):
            result[span] = score(batch, values, items[span])
        return result

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        weights = heads.head_weights(self.choices["click"], CLICK_PRIOR)
        return self._click_inputs(users, positions, items) @ weights

    def graph_scores(self, users: Users) -> Array:
        """What the scores lose without the signals that rest on facts, and without PRKG-DI's facts."""
        return for_every_item(self.graph_candidates, users)

    def graph_candidates(self, users: Users, items: Array) -> Array:
        return self._in_batches(self._losses, users, items)

    def _losses(self, users: Users, values: SignalValues, items: Array) -> Array:
        inputs, prkg = values.inputs(items), self._submodel_scores(users, items)
        # Only facts can tie a history to an item that nobody has rated.
        unrated = self.signals.item_signal("times_rated")[items, None] == 0
        muted = np.where(np.where(unrated, PERSONAL, BY_FACTS), np.float32(0), inputs)
        muted_prkg = prkg - self.submodels[PRKG_DI].graph_candidates(users, items) if self.submodels else prkg
        return self._ranked(inputs, prkg) - self._ranked(muted, muted_prkg)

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
