from dataclasses import replace

import numpy as np
import pytest
import torch
from scipy.sparse import csr_array

from kgrec.models.contract import Run
from kgrec.models.errors import KgrecError
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.training import epochs, loop
from tests.support.small_network import factors

DATASET = planted_dataset()
DATA = DATASET.training
EVERYONE = DATA.users(np.arange(DATA.n_users))


def fitted(settings=None, data=DATA, **run):
    """The model, and the figures that it reported by epoch."""
    model, figures = factors(**settings or {}), {}
    model.fit(data, Run(**{"objective": "auc", "on_epoch": figures.__setitem__, **run}))
    return model, figures


def interrupt(checkpoint, after, settings=None, **run):
    def stop(epoch, figures):
        if epoch == after:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fitted(settings, checkpoint=checkpoint, on_epoch=stop, **run)


@pytest.mark.parametrize("loss", ["bce", "bpr", "softmax"])
@pytest.mark.parametrize(("negatives", "least"), [("fresh", 0.7), ("stored", 0.6)])
def test_learns_with_each_loss_and_kind_of_negatives(loss, negatives, least):
    model, figures = fitted({"loss": loss, "negatives": negatives, "item_bias": True})
    assert figures[8]["loss"] < figures[1]["loss"]
    assert validation_score(model, DATA, "auc") > least


def test_the_automatic_loss_follows_the_objective():
    assert factors().start(DATA, Run(objective="auc")).loss == "bce"
    assert factors().start(DATA, Run(objective="recall_at_10")).loss == "softmax"


def test_stops_early_and_restores_the_best_epoch():
    model, figures = fitted({"epochs": 100, "patience": 3, "learning_rate": 0.1})
    best = max(figures, key=lambda epoch: figures[epoch]["valid"])
    assert model.choices == {"epochs": best}
    assert len(figures) == best + 3
    assert validation_score(model, DATA, "auc") == figures[best]["valid"]


def test_validates_every_few_epochs_and_after_the_last():
    _, figures = fitted({"epochs": 5, "validate_every": 2})
    assert [epoch for epoch in figures if "valid" in figures[epoch]] == [2, 4, 5]


def test_a_refit_runs_the_chosen_epochs_without_validation():
    model, figures = fitted(data=DATASET.everything(), choices={"epochs": 3})
    assert [list(epoch) for epoch in figures.values()] == [["loss"]] * 3
    assert model.choices == {"epochs": 3}


def test_validation_rows_of_one_label_keep_the_last_epoch():
    model, _ = fitted(
        {"epochs": 3},
        replace(
            DATA,
            valid=replace(
                DATA.valid,
                pairs=DATA.valid.pairs.where(DATA.valid.pairs.labels == 0),
                targets=csr_array(DATA.valid.targets.shape),
            ),
        ),
    )
    assert model.choices == {"epochs": 3}


def test_a_seed_decides_the_result_and_leaves_torch_as_it_was():
    before = torch.get_rng_state()
    first, again, other = (fitted({"epochs": 2}, seed=seed)[0].score_items(EVERYONE) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first, again)
    assert not np.array_equal(first, other)
    assert torch.equal(before, torch.get_rng_state())


def test_an_interrupted_fit_resumes_to_the_same_result(tmp_path, monkeypatch):
    monkeypatch.setattr(epochs, "WORK_PER_CHECKPOINT", 0)
    whole, all_figures = fitted()
    checkpoint = tmp_path / "fit" / "checkpoint"
    interrupt(checkpoint, after=5)
    run_epoch, epochs_run = loop.Loop.run_epoch, []
    monkeypatch.setattr(loop.Loop, "run_epoch", lambda self, epoch: epochs_run.append(epoch) or run_epoch(self, epoch))
    resumed, figures = fitted(checkpoint=checkpoint)
    assert epochs_run == [6, 7, 8]
    assert figures == all_figures
    np.testing.assert_array_equal(resumed.score_items(EVERYONE), whole.score_items(EVERYONE))
    assert not list(checkpoint.parent.iterdir())


@pytest.mark.parametrize("other", [{"seed": 5}, {"settings": {"l2": 0.1}}, {"data": planted_dataset(1).training}])
def test_another_fits_checkpoint_is_not_used(tmp_path, other):
    interrupt(tmp_path / "checkpoint", after=1, **other)
    assert fitted(checkpoint=tmp_path / "checkpoint")[1] == fitted()[1]


def test_a_damaged_checkpoint_means_a_fresh_start(tmp_path):
    checkpoint = tmp_path / "checkpoint"
    interrupt(checkpoint, after=1)
    checkpoint.write_bytes(checkpoint.read_bytes()[:500])
    assert fitted(checkpoint=checkpoint)[1] == fitted()[1]


@pytest.mark.parametrize("batch_size", [128, 100_000])
def test_divergence_stops_with_the_remedy(batch_size):
    with pytest.raises(KgrecError, match=r"diverged.*epoch 1.*learning_rate"):
        fitted({"learning_rate": 1e30, "batch_size": batch_size})


def test_an_unavailable_device_is_named():
    with pytest.raises(KgrecError, match="'cuda:99' is not available"):
        fitted(device="cuda:99")


def test_automatic_sizes_follow_the_data():
    model = factors(epochs="auto", epoch_rows=1000)
    model.row_budget, model.steps_per_epoch = 5000, 4
    planned = model.start(DATA, Run())
    assert (planned.epochs, planned.batch_size) == (5, 250)
    large = planted_dataset(n_users=2800).training
    assert factors(l2=1.0).start(large, Run()).l2 == pytest.approx(0.5, abs=0.02)


def test_automatic_patience_takes_tiny_gains_for_none(monkeypatch):
    scores = iter([0.1, 0.2, 0.3, 0.3005, 0.301, 0.9])
    monkeypatch.setattr(epochs, "validation_score", lambda *arguments: next(scores))
    model, figures = fitted({"patience": "auto"})
    assert (len(figures), model.choices) == (5, {"epochs": 5})


@pytest.mark.parametrize(("n_epochs", "validated"), [(2, []), (7, [3, 6, 7])])
def test_automatic_validation_waits_for_a_whole_pass(n_epochs, validated):
    _, figures = fitted({"epochs": n_epochs, "validate_every": "auto", "epoch_rows": DATA.positives.nnz // 3 + 1})
    assert [epoch for epoch in figures if "valid" in figures[epoch]] == validated


def test_lists_are_validated_on_a_sample_where_targets_are_many(monkeypatch):
    monkeypatch.setattr(epochs, "VALIDATION_TARGETS", DATA.valid.targets.nnz // 2)
    monkeypatch.setattr(epochs, "FEWEST_USERS", 1)
    model, figures = fitted({"epochs": 1}, objective="ndcg_at_20")
    assert 0 < abs(figures[1]["valid"] - validation_score(model, DATA, "ndcg_at_20")) < 0.05
