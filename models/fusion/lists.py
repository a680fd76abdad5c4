"""The network's training lists: training positives, hidden a fold at a time from the signals that score them."""

from collections.abc import Iterator

import numpy as np
from scipy.sparse import csr_array

from kgrec.models.arrays import entry_rows, sparse_matrix
from kgrec.models.data import Allowed, TrainingData
from kgrec.models.data.queries import Prior
from kgrec.models.fusion.network import TrainingLists, sampled_targets
from kgrec.models.fusion.nominees import Draws
from kgrec.models.fusion.signal_fitting import SignalFitter
from kgrec.models.fusion.signals import Signals, SignalValues, batch_spans
from kgrec.models.fusion.standardiser import Standardiser
from kgrec.models.numerics.threads import in_threads
from kgrec.models.numerics.topk import NO_ITEM

LISTS = 8000
TARGETS = 8
HARD_NEGATIVES = 32
DRAWN_NEGATIVES = 64
STANDARDISING_USERS = 512
TIE_BREAK = 1e-5


def out_of_fold_lists(fitter: SignalFitter, data: TrainingData, random: np.random.Generator) -> Iterator[TrainingLists]:
    """Standardised lists, fold by fold: none if no user has two positives. Stored negatives are not used."""
    positives, wanted = data.positives, fitter.settings.lists or LISTS
    users = entry_rows(positives)
    folds = random.integers(fitter.settings.folds, size=positives.nnz)
    left = wanted
    for fold in range(fitter.settings.folds):
        n_hidden = np.bincount(users[folds == fold], minlength=data.n_users)
        eligible = np.flatnonzero((n_hidden > 0) & (n_hidden < np.diff(positives.indptr)))
        chosen = np.sort(random.permutation(eligible)[:wanted])
        if not len(chosen):
            continue
        is_hidden = (folds == fold) & np.isin(users, chosen)
        hidden = sparse_matrix(users[is_hidden], positives.indices[is_hidden], positives.shape)
        shown = _without(positives, hidden)
        signals = fitter.fit(shown, _without(data.ratings, hidden))
        lists = draw_lists(signals, shown[chosen], hidden[chosen], random)
        yield TrainingLists(standardiser_for(signals, shown).apply(lists.inputs), lists.weights, TARGETS)
        left -= len(chosen)
        if left <= 0:
            return


def standardiser_for(signals: Signals, positives: csr_array) -> Standardiser:
    """Measured on the negatives of a sample of users. The sample is fixed, so that folds differ by their data alone."""
    random = np.random.default_rng(0)
    history = positives[random.permutation(positives.shape[0])[:STANDARDISING_USERS]]
    sample = draw_lists(signals, history, csr_array(history.shape, dtype=np.float32), random).inputs
    return Standardiser.of(sample[:, TARGETS:].reshape(-1, sample.shape[2]))


def draw_lists(signals: Signals, history: csr_array, targets: csr_array, random: np.random.Generator) -> TrainingLists:
    """Negatives are the item regression's favourites, and a weighted draw that stands for all other items."""
    draws = Draws(np.expm1(signals.item_signal("popularity"), dtype=np.float64))
    prior = Prior(TIE_BREAK * signals.item_signal("popularity"))

    def draw(span: slice, random: np.random.Generator) -> TrainingLists:
        values, others = SignalValues(signals, history[span]), Allowed(history[span] + targets[span])
        hard = others.best_of_sum(prior, HARD_NEGATIVES, values.history, signals.regression.by_item).items
        drawn, stands_for = draws.of((len(hard), DRAWN_NEGATIVES), random)
        stands_for *= others.permits(drawn) & (drawn[:, :, None] != hard[:, None]).all(2)
        # A user with n targets counts as sqrt(n) users.
        liked, liked_weights = sampled_targets(targets[span], TARGETS, np.diff(targets[span].indptr) ** 0.5, random)
        weights = np.hstack([liked_weights, hard != NO_ITEM, stands_for]).astype(np.float32)
        return TrainingLists(values.inputs(np.hstack([liked, hard, drawn])), weights, TARGETS)

    batches = list(batch_spans(*history.shape))
    return TrainingLists.joined(
        in_threads(lambda task: draw(*task), zip(batches, random.spawn(len(batches)), strict=True))
    )


def _without(matrix: csr_array, hidden: csr_array) -> csr_array:
    rows = entry_rows(matrix)
    kept = hidden[rows, matrix.indices] == 0
    starts = np.concatenate([[0], np.cumsum(kept, dtype=np.int32)], dtype=np.int32)[matrix.indptr]
    return csr_array((matrix.data[kept], matrix.indices[kept], starts), shape=matrix.shape)
