from dataclasses import replace
from functools import cache

import numpy as np
import pytest
import torch
from pydantic import ValidationError
from scipy.sparse import csr_array

from kgrec.models.arrays import sparse_matrix
from kgrec.models.contract import Run
from kgrec.models.data import Allowed, Interactions, TrainingData, Users
from kgrec.models.embeddings.settings import Embeddings
from kgrec.models.evaluation.metrics import auc
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.prkg.model import PAPER_SETTINGS, PAPER_TABLE, PrkgDi, PrkgDiSettings
from kgrec.models.testing.planted import GENRES, planted_dataset

DATA = planted_dataset().training
EVERYONE = DATA.users(np.arange(DATA.n_users))


def new(**settings):
    return PrkgDi(PrkgDiSettings(**{"dim": 16, "epochs": 2, "learning_rate": 0.02, "embedding": "random", **settings}))


def fitted(data=DATA, objective="ndcg_at_20", **settings):
    model = new(**settings)
    model.fit(data, Run(objective=objective))
    return model


@cache
def trained():
    return fitted(epochs=8)


def newcomer(*items):
    return Users.from_matrix(np.array([-1]), sparse_matrix(np.zeros(len(items)), np.array(items), (1, DATA.n_items)))


def test_an_empty_batch_has_no_scores():
    assert trained().score_candidates(EVERYONE[:0], np.zeros((0, 3), int)).shape == (0, 3)


def test_two_editions_among_a_querys_targets_each_leave_its_history_once():
    positives = DATA.positives.tolil()
    positives[0, [118, 119]] = 1
    data, model = TrainingData.from_matrix(DATA.graph, csr_array(positives)), new()
    batch = model.start(data, Run()).batches.batch(np.arange(2), np.random.default_rng(0))
    together = torch.zeros(2, dtype=torch.int64)
    targets = torch.tensor([[118], [119]])
    batch = replace(batch, users=together, queries=together, items=targets, weights=batch.weights[:1])
    assert model.network.history_sizes(batch).tolist() == [data.positives[[0]].nnz - 2]


def test_a_history_alone_decides_the_scores():
    known = DATA.users(np.array([3]))
    np.testing.assert_array_equal(trained().score_items(known), trained().score_items(newcomer(*known.history.indices)))
    fewer = trained().score_items(newcomer(*known.history.indices[1:]))
    assert not np.allclose(fewer, trained().score_items(known))


def test_an_empty_history_gets_the_popular_items():
    scores = trained().score_items(newcomer())[0]
    assert np.corrcoef(scores, np.log1p(DATA.item_counts))[0, 1] > 0.8
    assert trained().relation_weights(newcomer()) is None


@pytest.mark.parametrize("objective", ["auc", "ndcg_at_20"])
def test_items_with_facts_and_no_ratings_go_to_the_users_of_their_genre(objective):
    unrated = np.arange(48, 72)
    liked = DATA.positives.toarray()
    liked[:, unrated] = 0
    liked[liked.sum(1) == 0, 0] = 1
    scores = fitted(replace(DATA, events=Interactions.from_matrix(csr_array(liked))), objective, epochs=8).score_items(
        EVERYONE
    )[:, unrated]
    same_genre = np.arange(DATA.n_users)[:, None] % GENRES == unrated % GENRES
    assert np.mean([auc(*user) for user in zip(same_genre, scores, strict=True)]) > 0.9


def test_graph_scores_favour_shared_facts():
    share = trained().graph_scores(newcomer(0, 6, 12))[0]
    assert share[18:114:6].min() > share[19:114:6].max()


@pytest.mark.parametrize("aggregator", ["concat", "sum", "pool"])
def test_an_empty_graph_carries_nothing(aggregator):
    model = fitted(DATA.with_graph(replace(DATA.graph.emptied(), n_relations=0)), aggregator=aggregator, hops=3)
    np.testing.assert_allclose(model.graph_scores(EVERYONE), 0, atol=1e-6)
    assert model.relation_weights(newcomer(0)) is None
    assert validation_score(model, DATA, "auc") > 0.6


def test_relation_weights_are_personal_shares_of_the_relations_at_hand():
    first, second = (trained().relation_weights(newcomer(item)) for item in (0, 1))
    born_in, director, genre, edition_of = first
    assert (born_in, edition_of, director + genre) == (0, 0, pytest.approx(1))
    assert not np.allclose(first, second)
    assert fitted(personalised_score=False, epochs=1).relation_weights(newcomer(0)) is None


def test_a_steps_rows_follow_the_batch_when_a_node_has_a_million_edges():
    graph, spokes = DATA.graph, DATA.graph.n_nodes + np.arange(1_000_000)
    star = np.stack([np.zeros_like(spokes), np.zeros_like(spokes), spokes], 1)
    triples = np.vstack([star, graph.triples])
    graph = replace(graph, n_nodes=spokes[-1] + 1, triples=triples, facts=np.arange(len(triples)))
    model, random = new(dim=2, attention_dim=2, hops=2, inverse_edges=False), np.random.default_rng(0)
    batch = model.start(DATA.with_graph(graph), Run()).batches.batch(np.arange(64), random)
    model.network.begin_epoch(random)
    model.network(*model.network.readied([batch])).sum().backward()
    assert model.network.entities.weight.grad._nnz() < 10_000
    model.network.requires_grad_(False).settle(random)
    assert np.isfinite(model.score_items(newcomer(0))).all()


def test_tables_start_from_the_embedding():
    model, random = new(embedding="transr", start_length=2.0), np.random.default_rng(0)
    assert (model.wanted_embedding().method, model.wanted_embedding().dim) == ("transr", 16)
    assert new().wanted_embedding() is None
    nodes, relations = (random.normal(size=(n, 16)).astype(np.float32) for n in (DATA.graph.n_nodes, 4))
    nodes[116] = 0
    model.start(DATA, Run(embeddings=Embeddings(nodes, relations)))
    entities, both_ways = model.network.entities.weight.detach(), model.network.relations.detach()
    np.testing.assert_allclose(entities[5], 2 * nodes[5] / np.linalg.norm(nodes[5]), rtol=1e-5)
    np.testing.assert_array_equal(both_ways[:4], -both_ways[4:])
    assert entities[116].any()


@pytest.mark.parametrize("aggregator", ["concat", "sum", "pool"])
def test_the_papers_settings_learn(aggregator):
    small = {"dim": 16, "epochs": 6, "batch_size": 512, "learning_rate": 0.02, "embedding": "random"}
    model = fitted(objective="auc", **PAPER_SETTINGS | PAPER_TABLE["lastfm"] | small, aggregator=aggregator)
    assert validation_score(model, DATA, "auc") > 0.7


def test_one_item_view_is_needed():
    with pytest.raises(ValidationError, match="Turn one on"):
        PrkgDiSettings(item_view=False, collaborative_view=False)


def test_a_seed_reproduces_a_fit_wherever_its_arrays_lie_in_memory():
    first, *others = (fitted(objective="auc", epochs=1).score_items(EVERYONE) for _ in range(4))
    for other in others:
        np.testing.assert_array_equal(other, first)


@pytest.mark.parametrize(
    "settings",
    [
        {"aggregator": "sum", "aggregator_layer": True},
        {"hops": 2, "personalise_collaborative_view": True},
        {"aggregator": "pool"},
    ],
)
def test_shortlists_and_candidates_have_the_scores_of_the_whole_catalogue(settings):
    model, allowed = fitted(**settings), Allowed(EVERYONE.history)
    exact = allowed.best(model.score_items(EVERYONE), 5)
    np.testing.assert_allclose(model.retrieve(EVERYONE, 5, allowed).scores, exact.scores, atol=1e-4)
    np.testing.assert_allclose(model.score_candidates(EVERYONE, exact.items), exact.scores, atol=1e-4)


def test_the_spectrum_ranks_before_any_training():
    unlearnt = {"epochs": 1, "learning_rate": 1e-9}
    spectrum, random = (fitted(embedding=start, **unlearnt) for start in ("spectrum", "random"))
    assert validation_score(spectrum, DATA, "ndcg_at_20") > 1.3 * validation_score(random, DATA, "ndcg_at_20")
