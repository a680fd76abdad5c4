from dataclasses import replace

import numpy as np
import pytest

from kgrec.models import Recommender
from kgrec.models.contract import Run
from kgrec.models.data.dataset import MAX_USERS, Part
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.evaluation.protocol import evaluate
from kgrec.models.evaluation.ranking import click_scores, full_ranking
from kgrec.models.fitting import fit_model
from kgrec.models.testing.planted import bundle_of, planted_dataset, planted_log


def test_the_batch_size_changes_no_list_and_no_score(monkeypatch):
    dataset = planted_dataset()
    data, test = dataset.training, dataset.holdout(Part.TEST)
    model = fit_model("item-knn", None, data, Run())

    def results():
        lists = full_ranking(model.retrieve, test, dataset.catalogue.editions, 10)
        return lists.items.tolist(), lists.hits.tolist(), click_scores(model, test).tolist()

    whole = results()
    monkeypatch.setattr("kgrec.models.data.queries.SCORES_PER_BATCH", 7 * data.n_items)
    assert results() == whole


def test_a_sample_of_users_keeps_all_their_rows(monkeypatch):
    monkeypatch.setitem(MAX_USERS, Part.VALID, 30)
    dataset = planted_dataset()
    rows, sample = dataset.pairs(Part.VALID), dataset.holdout(Part.VALID).pairs
    assert len(np.unique(sample.users)) == 30
    assert len(sample) == np.isin(rows.users, sample.users).sum()


@pytest.mark.parametrize("repeats", [True, False])
def test_an_evaluated_list_is_the_one_that_serving_gives(repeats):
    dataset = planted_log(repeats=repeats)
    model, test = fit_model("ease", None, dataset.training, Run()), dataset.holdout(Part.TEST)
    bundle = bundle_of(model, dataset)
    lists = evaluate(model, bundle.calibrator, dataset, Part.TEST).ranking
    users = Vocabulary(dataset.users.names(test.numbers))
    then = Recommender(replace(bundle, users=users, history=test.past, trend=dataset.training.trend))
    answers = then.recommend_many(dataset.users.names(lists.users), k=100)
    for items, answer in zip(lists.items, answers, strict=True):
        assert dataset.catalogue.items.names(items[items >= 0]) == [place.item for place in answer.items]
