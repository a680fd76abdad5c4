import numpy as np

from kgrec.models.contract import Run
from kgrec.models.data.dataset import Part
from kgrec.models.evaluation import ranking
from kgrec.models.evaluation.objective import sample_users
from kgrec.models.evaluation.ranking import click_scores, full_ranking
from kgrec.models.fitting import fit_model
from tests.support.planted import planted_dataset


def test_the_batch_size_changes_no_list_and_no_score(monkeypatch):
    dataset = planted_dataset()
    data, test = dataset.training, dataset.pairs(Part.TEST)
    model = fit_model("item-knn", None, data, Run())

    def results():
        lists = full_ranking(model, data.users, test.positives(dataset.shape), data.positives, 10)
        return lists.items.tolist(), lists.hits.tolist(), click_scores(model, data.users, test, data.n_items).tolist()

    whole = results()
    monkeypatch.setattr(ranking, "SCORES_PER_BATCH", 7 * data.n_items)
    assert results() == whole


def test_a_sample_of_users_keeps_all_their_rows():
    rows = planted_dataset().pairs(Part.VALID)
    sample = sample_users(rows, 30)
    assert len(np.unique(sample.users)) == 30
    assert len(sample) == np.isin(rows.users, sample.users).sum()
