import numpy as np
import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st

from kgrec.models.embeddings.link_prediction import LinkPrediction
from kgrec.models.embeddings.settings import PAPER_TRAINING, EmbeddingSettings
from kgrec.models.embeddings.training import Trainer, embed_graph, hold_out
from kgrec.models.embeddings.translation import AdagradTable, Translation
from kgrec.models.errors import KgrecError
from kgrec.models.graph import Graph
from kgrec.models.testing.planted import planted_catalogue

GRAPH = planted_catalogue(600).graph


def graph_of(triples, facts=None, n_nodes=None):
    triples = np.array(triples, np.int64).reshape(-1, 3)
    empty = Graph(1, n_nodes or triples.max() + 2, 3, triples[:0], triples[:0, 0], np.arange(1))
    return empty.with_triples(triples, np.arange(len(triples)) if facts is None else facts)


def parted(graph, random):
    is_held = hold_out(graph, random)
    return graph.triples[~is_held], graph.triples[is_held]


@pytest.mark.parametrize(
    "chosen",
    [
        {},
        PAPER_TRAINING,
        PAPER_TRAINING | {"norm": 1, "margin": 4},
        {"loss": "logistic"},
        {"method": "transr"},
        {"unit_norm": False},
    ],
    ids=str,
)
def test_finds_held_out_facts_and_puts_a_genre_together(chosen):
    embeddings = embed_graph(GRAPH, EmbeddingSettings(dim=32, **chosen), seed=0)
    assert list(embeddings.metrics) == ["mrr", "hits_at_1", "hits_at_3", "hits_at_10"]
    assert embeddings.metrics["hits_at_10"] > 0.2  # Chance is 10 in 600.
    films = embeddings.nodes[:120]
    apart = np.linalg.norm(films[:, None] - films, axis=2) + np.diag(np.full(120, np.inf))
    assert np.mean(apart.argmin(1) % 6 == np.arange(120) % 6) > 0.95


def test_entities_have_unit_length_and_those_without_edges_are_zero():
    embeddings = embed_graph(GRAPH, EmbeddingSettings(dim=8, epochs=2), seed=0)
    has_edge = np.isin(np.arange(GRAPH.n_nodes), GRAPH.triples[:, [0, 2]])
    assert embeddings.nodes.dtype == np.float32
    assert not has_edge.all()
    np.testing.assert_allclose(np.linalg.norm(embeddings.nodes, axis=1), has_edge, atol=1e-5)


@pytest.mark.parametrize("method", ["transe", "transr"])
def test_one_seed_gives_one_result_whatever_the_threads(method):
    chosen, before, results = EmbeddingSettings(method=method, dim=100, epochs=2), torch.get_num_threads(), []
    for threads, seed in ((1, 0), (3, 0), (before, 1)):
        torch.set_num_threads(threads)
        results.append(embed_graph(GRAPH, chosen, seed).nodes)
        assert torch.get_num_threads() == threads
    np.testing.assert_array_equal(results[0], results[1])
    assert not np.allclose(results[0], results[2])


def test_an_empty_graph_gives_zeros():
    embeddings = embed_graph(GRAPH.emptied(), EmbeddingSettings(dim=4, method="transr"), seed=0)
    assert embeddings.nodes.shape == (GRAPH.n_nodes, 4)
    assert embeddings.relations.shape == (GRAPH.n_relations, 4)
    assert not embeddings.nodes.any()
    assert embeddings.metrics == {}


@settings(max_examples=25)
@given(
    st.lists(st.tuples(st.integers(0, 4), st.integers(0, 2), st.integers(0, 4)), min_size=1, max_size=6, unique=True),
    st.sampled_from(["transe", "transr"]),
    st.integers(1, 3),
)
def test_a_tiny_graph_gets_finite_vectors_and_no_metrics(triples, method, dim):
    embeddings = embed_graph(graph_of(triples), EmbeddingSettings(method=method, dim=dim, epochs=3), seed=0)
    assert np.isfinite(embeddings.nodes).all()
    assert embeddings.metrics == {}


@settings(max_examples=20)
@given(st.integers(0, 1000))
def test_copies_of_a_fact_are_held_out_together_and_no_node_is_stranded(seed):
    random = np.random.default_rng(seed)
    stated = np.unique(random.integers(0, [400, 3, 400], (1200, 3)), axis=0)
    graph = graph_of([*stated, *(stated + np.array([400, 0, 0]))], np.tile(np.arange(len(stated)), 2))
    kept, held_out = parted(graph, random)
    assert len(held_out) >= 40
    assert not {(h % 400, r, t) for h, r, t in kept.tolist()} & {(h % 400, r, t) for h, r, t in held_out.tolist()}
    assert set(kept[:, [0, 2]].flat) == set(graph.triples[:, [0, 2]].flat)


def test_stops_early_and_reports_the_best_check():
    figures = {}
    embeddings = embed_graph(GRAPH, EmbeddingSettings(dim=16, epochs=1000), 0, on_epoch=figures.__setitem__)
    assert list(figures) == list(range(1, len(figures) + 1))
    assert len(figures) < 200
    assert embeddings.metrics["mrr"] == max(epoch.get("valid", 0) for epoch in figures.values())


def test_the_best_model_is_the_one_returned():
    trainer = Trainer(EmbeddingSettings(dim=16, epochs=1000, method="transr"), seed=0)
    kept, held_out = parted(GRAPH, trainer.random)
    check = LinkPrediction(held_out, GRAPH.triples, GRAPH.n_nodes)
    model = trainer.fit(kept, GRAPH.n_nodes, GRAPH.n_relations, check)
    assert check.metrics(model) == trainer.best_metrics


def test_the_final_vectors_know_the_held_out_facts():
    """The facts are random, so they can be remembered but not predicted."""
    graph = graph_of(np.unique(np.random.default_rng(0).integers(0, [300, 3, 300], (1000, 3)), axis=0))
    chosen = EmbeddingSettings(dim=64)
    embeddings = embed_graph(graph, chosen, seed=0)
    held_out = parted(graph, np.random.default_rng(0))[1]
    model = Translation(
        chosen, AdagradTable(torch.from_numpy(embeddings.nodes)), AdagradTable(torch.from_numpy(embeddings.relations))
    )
    assert embeddings.metrics["hits_at_10"] < 0.15
    assert LinkPrediction(held_out, graph.triples, graph.n_nodes).metrics(model)["hits_at_10"] > 0.8


def test_nodes_seen_only_in_the_asked_triples_are_ranked():
    asked = np.array([[0, 0, GRAPH.n_nodes]])
    check = LinkPrediction(asked, np.concatenate([GRAPH.triples, asked]), GRAPH.n_nodes + 1)
    trainer = Trainer(EmbeddingSettings(dim=8, epochs=1), seed=0)
    trainer.fit(GRAPH.triples, GRAPH.n_nodes + 1, GRAPH.n_relations, check)
    assert 0 < trainer.best_metrics["mrr"] < 0.5


def test_a_missing_device_is_named():
    with pytest.raises(KgrecError, match="device 'cuda:99' is not available"):
        embed_graph(GRAPH, EmbeddingSettings(), seed=0, device="cuda:99")


def test_transr_matrices_past_the_limit_are_refused_before_training():
    trainer = Trainer(EmbeddingSettings(method="transr", dim=1000), seed=0)
    with pytest.raises(KgrecError, match=r"5,000 relations at dim 1000 need 20\.0 GB"):
        trainer.fit(GRAPH.triples, GRAPH.n_nodes, 5000, None)
    assert trainer.epoch == 0


def test_a_loss_that_is_not_finite_stops_training():
    trainer = Trainer(EmbeddingSettings(dim=4), seed=0)
    model = Translation.transe(GRAPH.n_nodes, GRAPH.n_relations, trainer.settings, trainer.random, trainer.device)
    model.relations.values[0] = torch.nan
    with pytest.raises(KgrecError, match=r"loss is nan in epoch 1\. Lower its learning_rate"):
        trainer.train(model, GRAPH.triples, epochs=5)


def test_automatic_epochs_fall_as_the_graph_grows_but_not_under_the_papers_loss(monkeypatch):
    monkeypatch.setattr("kgrec.models.embeddings.training.EPOCHS_SCALE", 4 * len(GRAPH.triples) ** 0.5)
    for loss, expected in [("softmax", 4), ("margin", 60)]:
        trainer = Trainer(EmbeddingSettings(dim=4, loss=loss), seed=0)
        trainer.fit(GRAPH.triples, GRAPH.n_nodes, GRAPH.n_relations, None)
        assert trainer.epoch == expected
