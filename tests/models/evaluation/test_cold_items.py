import numpy as np
import pytest

from kgrec.models.contract import Run
from kgrec.models.data.dataset import Part
from kgrec.models.evaluation.cold_items import ColdSplit, cold_item_recall, hold_out_items
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import planted_dataset, planted_log

DATASET = planted_dataset(n_users=400, n_items=300)
SPLIT = hold_out_items(DATASET)


def test_fitting_sees_no_row_of_a_cold_item():
    data = SPLIT.dataset.training
    assert 15 < len(SPLIT.items) < 45
    for seen in (
        data.ratings.indices,
        data.negatives.items,
        data.valid.pairs.items,
        SPLIT.dataset.pairs(Part.GATE).items,
    ):
        assert not np.isin(seen, SPLIT.items).any()
    assert len(SPLIT.dataset.rows) == len(DATASET.rows)


def test_editions_are_hidden_together():
    assert {np.isin([298, 299], hold_out_items(DATASET, seed).items).sum() for seed in range(40)} == {0, 2}


def test_a_model_that_cannot_tell_cold_items_apart_scores_chance():
    found = cold_item_recall(fit_model("popularity", {}, SPLIT.dataset.training, Run()), SPLIT, k=10)
    assert found.chance == 10 / len(SPLIT.items)
    assert found.lift == pytest.approx(1, abs=0.2)


def test_no_cold_items_give_no_figure():
    found = cold_item_recall(fit_model("popularity", {}, DATASET.training, Run()), ColdSplit(DATASET, np.arange(0)))
    assert found.n_users == 0
    assert np.isnan(found.recall)


def test_in_time_a_cold_items_early_rows_go_and_no_query_moves_into_the_past():
    split = hold_out_items(planted_log())
    assert not split.dataset.before_test.item_counts[split.items].any()
    assert split.dataset.holdout(Part.TEST).users.moments.min() >= split.dataset.before_test.end
