from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from kgrec.assets.promotion.comparison import compare
from kgrec.models.contract import Run
from kgrec.models.data import Pairs
from kgrec.models.data.dataset import Part, build_dataset
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.evaluation.protocol import evaluate
from kgrec.models.fitting import fit_model
from tests.support.planted import bundle_of, planted_dataset

GOOD = planted_dataset(n_users=400)


def twin(dataset):
    return bundle_of(fit_model("ease", None, dataset.training, Run()), dataset)


def rows_of(dataset, part=Part.GATE):
    rows = dataset.pairs(part)
    users, items = dataset.users.names(rows.users), dataset.catalogue.items.names(rows.items)
    return pd.DataFrame({"user": users, "item": items, "label": rows.labels})


def test_a_model_ties_with_itself_at_its_own_gate_figure():
    model = twin(GOOD)
    found = compare(model, model, rows_of(GOOD).sample(frac=1, random_state=0), "auc")
    expected = evaluate(model.model, model.calibrator, GOOD, Part.GATE).metrics()["auc"]
    assert (found.incumbent, found.challenger, found.standard_error) == pytest.approx((expected, expected, 0))


@pytest.mark.parametrize("objective", ["auc", "ndcg_at_20"])
def test_corrupt_data_favours_its_own_model_but_not_on_the_old_gate(objective):
    permuted = np.random.default_rng(0).permutation(GOOD.shape[1])[GOOD.rows.items]
    rows = Pairs(GOOD.rows.users, permuted, GOOD.rows.labels)
    corrupt = build_dataset(GOOD.users.ids, GOOD.catalogue, rows, GOOD.ratings, GOOD.parts)
    old, new = (compare(twin(GOOD), twin(corrupt), rows_of(data), objective) for data in (GOOD, corrupt))
    assert old.challenger < old.incumbent - 4 * old.standard_error
    assert new.challenger > new.incumbent


def test_rows_that_either_model_trained_on_do_not_count():
    assert compare(twin(GOOD), twin(GOOD), rows_of(GOOD, Part.TRAIN), "ndcg_at_20").positives == 0


def test_models_with_no_user_in_common_cannot_be_compared():
    strangers = replace(twin(GOOD), users=Vocabulary(f"other {user}" for user in GOOD.users.ids))
    assert compare(twin(GOOD), strangers, rows_of(GOOD), "auc").positives == 0
