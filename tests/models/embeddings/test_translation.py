"""Batches, losses and ranks against the formulas, a triple at a time."""

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn.functional import logsigmoid

from kgrec.models.embeddings.batches import Sampler
from kgrec.models.embeddings.link_prediction import LinkPrediction
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.embeddings.translation import Translation

CPU = torch.device("cpu")
N_NODES, N_RELATIONS = 12, 3
graphs = st.lists(
    st.tuples(st.integers(0, 9), st.integers(0, 2), st.integers(0, 9)), min_size=1, max_size=90, unique=True
)


def new_model(**settings):
    settings, random = EmbeddingSettings(dim=6, **settings), np.random.default_rng(0)
    model = Translation.transe(N_NODES, N_RELATIONS, settings, random, CPU)
    if settings.method == "transr":
        model = model.to_transr()
        model.matrices.values += torch.from_numpy(random.normal(0, 0.3, (N_RELATIONS, 36))).float()
    return model


def plain_distance(model, head, relation, tail):
    matrix = torch.eye(6) if model.matrices is None else model.matrices.values[relation].view(6, 6)
    nodes = model.nodes.values
    gap = nodes[head] @ matrix + model.relations.values[relation] - nodes[tail] @ matrix
    return torch.linalg.vector_norm(gap, model.settings.norm)


def unpacked(batch, negatives):
    """Each true triple with its corrupted ones."""
    for block, place in batch.weights.nonzero().tolist():
        relation, anchor, target = batch.relations[block], batch.anchors[block, place], batch.targets[block, place]
        groups = batch.negatives[block].view(-1, negatives)
        ends = [target, *groups[place * len(groups) // batch.anchors.shape[1]]]
        true, *false = [(int(anchor), int(relation), int(end))[:: int(batch.directions[block])] for end in ends]
        yield true, false


def batches(triples, settings):
    return Sampler(np.array(triples), N_NODES, settings).epoch(np.random.default_rng(0), CPU)


@given(graphs, st.sampled_from([1, 3, 50]), st.sampled_from([1, 64, 1024]))
def test_an_epoch_has_each_triple_once_with_one_end_replaced(triples, negatives, batch_size):
    settings = EmbeddingSettings(negatives=negatives, batch_size=batch_size)
    seen = [pair for batch in batches(triples, settings) for pair in unpacked(batch, negatives)]
    assert sorted(true for true, _ in seen) == sorted(triples)
    for true, false in seen:
        assert len(false) == negatives
        assert all(other[:2] == true[:2] for other in false) or all(other[1:] == true[1:] for other in false)


@given(graphs, st.sampled_from([1, 3, 50]))
def test_corrupted_triples_that_are_true_are_flagged(triples, negatives):
    assert_true_ones_are_flagged(triples, negatives, N_NODES)


def test_the_answers_of_a_hub_are_flagged_too():
    assert_true_ones_are_flagged([(head, head % 2, 0) for head in range(1, 200)], negatives=2, n_nodes=200)


def assert_true_ones_are_flagged(triples, negatives, n_nodes):
    sampler = Sampler(np.array(triples), n_nodes, EmbeddingSettings(negatives=negatives))
    for batch in sampler.epoch(np.random.default_rng(0), CPU):
        expected = [[other in triples for other in false] for _, false in unpacked(batch, negatives)]
        assert batch.is_true[batch.weights.flatten() > 0].tolist() == expected


@pytest.mark.parametrize("loss", ["margin", "softmax"])
def test_a_complete_graph_has_no_negatives_and_so_no_loss(loss):
    model = new_model(loss=loss)
    (batch,) = batches([(head, 0, tail) for head in range(4) for tail in range(4)], model.settings)
    assert model.learn(batch, 0.1) == 0
    assert model.nodes.values.isfinite().all()


@pytest.mark.parametrize("method", ["transe", "transr"])
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize(("loss", "negatives"), [("margin", 1), ("margin", 5), ("logistic", 4), ("softmax", 4)])
def test_the_loss_is_the_formula(method, norm, loss, negatives):
    model = new_model(
        method=method, norm=norm, loss=loss, negatives=negatives, margin=1.5, sharpness=2, filter_negatives=False
    )
    triples = np.random.default_rng(1).integers(0, [10, 3, 10], (40, 3))
    (batch,) = batches(triples, model.settings)
    expected = 0
    for true, false in unpacked(batch, negatives):
        near, far = plain_distance(model, *true), torch.stack([plain_distance(model, *other) for other in false])
        weights = torch.softmax(-2 * far, 0)
        expected += {
            "margin": weights @ torch.relu(1.5 + near - far),
            "logistic": -logsigmoid(2 * (1.5 - near)) - weights @ logsigmoid(2 * (far - 1.5)),
            "softmax": torch.log1p(torch.exp(2 * (near - far)).sum()),
        }[loss]
    assert model.loss(batch).item() == pytest.approx(expected.item(), rel=1e-4)


@pytest.mark.parametrize(("method", "norm"), [("transe", 1), ("transe", 2), ("transr", 2)])
def test_ranks_are_filtered_and_count_only_nodes_with_edges(method, norm):
    model = new_model(method=method, norm=norm)
    known = np.unique(np.random.default_rng(2).integers(0, [10, 3, 10], (90, 3)), axis=0)
    asked = known[known[:, 0] != known[:, 2]][::2]
    true = set(map(tuple, known.tolist()))
    expected = []
    for head, relation, tail in asked.tolist():
        for negatives in ([(head, relation, n) for n in range(10)], [(n, relation, tail) for n in range(10)]):
            own = plain_distance(model, head, relation, tail)
            expected.append(1 + sum(int(plain_distance(model, *negative) < own) for negative in set(negatives) - true))
    check = LinkPrediction(asked, known, N_NODES)
    assert sorted(check.ranks(model)) == sorted(expected)
    assert check.metrics(model)["mrr"] == pytest.approx(np.mean(1 / np.array(expected)))
    assert check.metrics(model)["hits_at_3"] == np.mean(np.array(expected) <= 3)


def test_collapsed_vectors_rank_in_the_middle():
    model = new_model()
    model.nodes.values[:] = 0
    known = np.array([[0, 0, 1], [2, 0, 3], [4, 0, 4]])
    assert LinkPrediction(known[:1], known, N_NODES).ranks(model).tolist() == [3, 3]


def test_transr_starts_where_transe_ended():
    model = new_model()
    assert torch.equal(model.to_transr().nodes_for(1), model.nodes_for(1))
