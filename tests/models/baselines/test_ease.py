import numpy as np
import pytest

from kgrec.models.contract import Run
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import planted_dataset

DATASET = planted_dataset()
DATA = DATASET.training


@pytest.mark.parametrize("objective", ["auc", "ndcg_at_20"])
def test_the_chosen_penalty_beats_its_neighbours_on_validation(objective):
    chosen = fit_model("ease", {}, DATA, Run(objective=objective))
    for factor in (0.5, 2):
        other = fit_model("ease", {"regularisation": chosen.choices["regularisation"] * factor}, DATA, Run())
        assert validation_score(chosen, DATA, objective) >= validation_score(other, DATA, objective)


def test_a_refit_uses_the_twins_penalty():
    everything = DATASET.everything()
    refitted = fit_model("ease", {}, everything, Run(choices={"regularisation": 7.0}))
    told = fit_model("ease", {"regularisation": 7.0}, everything, Run())
    np.testing.assert_array_equal(refitted.weights.matrix, told.weights.matrix)


def test_the_graph_plays_no_part():
    bare = DATA.with_graph(DATA.graph.emptied())
    np.testing.assert_array_equal(*(fit_model("ease", {}, data, Run()).weights.matrix for data in (DATA, bare)))


def test_small_budgets_cost_little_accuracy():
    exact, squeezed = (fit_model("ease", told, DATA, Run()) for told in ({}, {"memory_mb": 0.02, "weights_mb": 0.05}))
    assert validation_score(squeezed, DATA, "ndcg_at_20") > 0.95 * validation_score(exact, DATA, "ndcg_at_20")
