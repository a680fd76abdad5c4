from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from scipy.sparse import csr_array

from kgrec.models.data import TrainingData
from kgrec.models.errors import KgrecError
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.training.batches import Appetite, Batches
from kgrec.models.training.losses import LOSSES
from kgrec.models.training.settings import TrainingSettings

DATA = planted_dataset().training


def whole_batch(data, loss, seed=0, **settings):
    batches = Batches(data, TrainingSettings(**settings), loss, torch.device("cpu"))
    return batches.batch(np.arange(len(batches.users)), np.random.default_rng(seed))


@given(arrays(bool, st.tuples(st.integers(1, 4), st.integers(1, 6))), st.sampled_from(["bpr", "softmax"]))
def test_fresh_negatives_are_all_but_the_training_positives(liked, loss):
    liked[:, 0] = True
    graph = replace(DATA.graph, n_items=liked.shape[1])
    batch = whole_batch(TrainingData.from_matrix(graph, csr_array(liked, dtype=np.float32)), loss, n_negatives=200)
    for user, items, weights in zip(batch.users, batch.candidates, batch.weights, strict=True):
        assert liked[user, items[0]]
        assert set(items[1:][weights > 0].tolist()) == set(np.flatnonzero(~liked[user]))
    scores = torch.zeros(batch.candidates.shape, requires_grad=True)
    LOSSES[loss](scores, batch).backward()
    assert scores.grad.isfinite().all()


def test_shared_negatives_estimate_the_sum_over_all_unliked_items():
    totals = torch.stack([whole_batch(DATA, "softmax", seed, n_negatives=40).weights.sum(1) for seed in range(100)])
    unliked = DATA.n_items - np.diff(DATA.positives.indptr)[whole_batch(DATA, "softmax").users]
    np.testing.assert_allclose(totals.mean(0), unliked, rtol=0.03)


def test_stored_negatives_are_the_splits_own():
    stored = set(zip(DATA.negatives.users.tolist(), DATA.negatives.items.tolist(), strict=True))
    rows = whole_batch(DATA, "bce", negatives="stored")
    negative = rows.labels == 0
    assert set(zip(rows.users[negative].tolist(), rows.items[negative, 0].tolist(), strict=True)) == stored
    pairs = whole_batch(DATA, "bpr", negatives="stored")
    assert set(zip(pairs.users.tolist(), pairs.items[:, 1].tolist(), strict=True)) <= stored


def test_asking_for_stored_negatives_where_there_are_none_is_an_error():
    with pytest.raises(KgrecError, match='negatives = "fresh"'):
        whole_batch(
            replace(DATA, negatives=DATA.negatives.where(DATA.negatives.labels == 1)), "bce", negatives="stored"
        )


@pytest.mark.parametrize(("limit", "expected"), [("all", DATA.positives.nnz), (300, 300)])
def test_an_epoch_holds_no_row_twice(limit, expected):
    batches = Batches(DATA, TrainingSettings(epoch_rows=limit), "bce", torch.device("cpu"))
    rows = np.concatenate(list(batches.epoch(128, np.random.default_rng(0))))
    assert len(set(rows)) == len(rows) == expected


def test_losses_equal_their_formulas():
    batch = whole_batch(DATA, "bce", n_negatives=3)
    scores = torch.randn(batch.items.shape, generator=torch.Generator().manual_seed(0))
    target, negatives = scores[:, :1], scores[:, 1:]
    expected = {
        "bce": -(target.sigmoid().log().mean() + (1 - negatives.sigmoid()).log().mean()) / 2,
        "bpr": -(target - negatives).sigmoid().log().mean(),
        "softmax": -(target.exp() / (target.exp() + negatives.exp().mean(1, keepdim=True))).log().mean(),
    }
    torch.testing.assert_close({name: loss(scores, batch) for name, loss in LOSSES.items()}, expected)


def test_short_epochs_take_turns_at_all_the_rows():
    batches = Batches(DATA, TrainingSettings(epoch_rows=300), "softmax", torch.device("cpu"), Appetite(1, 8, 4))
    epochs = [batches.epoch(128, np.random.default_rng(0), 1 + turn) for turn in range(batches.epochs_per_pass)]
    assert {row for epoch in epochs for rows in epoch for row in rows} == set(range(DATA.positives.nnz))


def test_rows_of_one_user_share_a_query_that_hides_little_of_their_history():
    batches, random = (
        Batches(DATA, TrainingSettings(), "softmax", torch.device("cpu"), Appetite(1, 8, 4)),
        np.random.default_rng(0),
    )
    batch = batches.batch(next(batches.epoch(256, random)), random)
    _, firsts, sizes = np.unique(batch.queries, return_index=True, return_counts=True)
    assert torch.equal(batch.users, batch.users[firsts][batch.queries])
    assert len(batch.weights) == len(firsts) < len(batch.users)
    assert (sizes <= np.clip(np.diff(DATA.positives.indptr)[batch.users[firsts]] // 5, 1, 4)).all()


def test_a_history_far_longer_than_the_negatives_is_still_barred():
    liked = np.ones((1, DATA.n_items), np.float32)
    liked[0, ::2] = 0
    for seed in range(10):
        batch = whole_batch(TrainingData.from_matrix(DATA.graph, csr_array(liked)), "softmax", seed, n_negatives=3)
        assert torch.equal(batch.weights[0] > 0, batch.shared % 2 == 0)


def test_the_softmax_has_the_gradient_of_its_formula():
    batch = whole_batch(DATA, "softmax", n_negatives=9)
    scores = torch.randn(batch.candidates.shape, requires_grad=True)
    plain = torch.cat([scores[:, :1], scores[:, 1:] + batch.weights.log()], 1).log_softmax(1)
    losses = LOSSES["softmax"](scores, batch), -plain[:, 0].mean()
    torch.testing.assert_close(*((loss, torch.autograd.grad(loss, scores)) for loss in losses))
