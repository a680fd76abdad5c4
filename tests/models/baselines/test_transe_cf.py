import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pydantic import ValidationError
from scipy.sparse import csr_array

from kgrec.models.baselines.transe_cf import PAPER_SETTINGS, fuse_lists
from kgrec.models.contract import Run
from kgrec.models.data import Interactions, Users
from kgrec.models.embeddings.settings import EmbeddingSettings
from kgrec.models.embeddings.training import embed_graph
from kgrec.models.fitting import fit_model
from kgrec.models.numerics.topk import best_items
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.zoo import new_model

DATA = planted_dataset().training
USERS = DATA.users(np.arange(40))
RUN = Run(embeddings=embed_graph(DATA.graph, EmbeddingSettings(dim=16), seed=0))
K = 7

ratios = st.tuples(st.integers(0, 10), st.integers(0, 10)).filter(any)


def lists(least):
    return st.lists(st.integers(0, 11), min_size=least, max_size=K, unique=True)


def fused(collaborative, semantic, ratio):
    padded = (np.array([[*items, *[-1] * (K - len(items))]]) for items in (collaborative, semantic))
    return (result[0].tolist() for result in fuse_lists(*padded, ratio))


def fitted(data=DATA, name="transe-cf", **settings):
    model = new_model(name, {"neighbours": 20, "popularity": 0} | settings)
    model.fit(data, RUN)
    return model


@given(lists(K), lists(K), ratios)
def test_the_last_places_go_to_the_best_semantic_neighbours_not_yet_listed(collaborative, semantic, ratio):
    replaced = math.ceil(K * ratio[1] / sum(ratio))
    head = collaborative[: K - replaced]
    items, is_semantic = fused(collaborative, semantic, ratio)
    assert items == head + [item for item in semantic if item not in head][:replaced]
    assert is_semantic == [False] * len(head) + [True] * replaced


@given(lists(0), lists(0), ratios)
def test_short_lists_fuse_with_no_repeats(collaborative, semantic, ratio):
    items, is_semantic = fused(collaborative, semantic, ratio)
    listed = [item for item in items if item >= 0]
    assert len(listed) == len(set(listed))
    for place, item in enumerate(items):
        assert item in semantic if is_semantic[place] else item in (-1, *collaborative[place : place + 1])
    if not ratio[0]:
        assert listed == semantic
    elif not semantic:
        assert listed == collaborative


def test_a_neighbour_weighs_by_its_rank():
    one_item = Users.from_matrix(
        np.array([-1]), csr_array(np.eye(1, DATA.n_items, DATA.item_counts.argmax(), np.float32))
    )
    model = fitted(half_weight_rank=4, ratio=[3, 1])
    by_rank = 4 / (4 + np.arange(20))
    for scores, expected in ((model.score_items, by_rank), (model.graph_scores, by_rank[15:])):
        values = scores(one_item)[0]
        np.testing.assert_allclose(-np.sort(-values[values > 0]), expected, rtol=1e-6)


@pytest.mark.parametrize("fuse", ["neighbours", "user-list"])
def test_the_graph_carries_nothing_at_ten_to_none_and_everything_at_none_to_ten(fuse):
    assert not fitted(ratio=[10, 0], fuse=fuse).graph_scores(USERS).any()
    semantic = fitted(ratio=[0, 10], fuse=fuse)
    assert semantic.graph_scores(USERS).any()
    np.testing.assert_allclose(semantic.graph_scores(USERS), semantic.score_items(USERS))


def test_no_embedding_is_trained_for_no_semantic_share():
    assert new_model("transe-cf", {"ratio": [10, 0]}).wanted_embedding() is None
    assert fit_model("transe-cf", {"ratio": [10, 0]}, DATA, Run()).score_items(USERS).any()


def test_an_item_with_facts_and_no_ratings_is_recommended_and_recommends():
    likes = DATA.positives.toarray()
    likes[:, 6] = 0
    model = fitted(
        replace(DATA, events=Interactions.from_matrix(csr_array(likes)), ratings=csr_array(likes)), neighbours=40
    )
    scores = model.score_items(Users.from_matrix(np.full(2, -1), csr_array(np.eye(120, dtype=np.float32)[[30, 6]])))
    assert scores[0, 6] > 0
    assert scores[1, 30] > 0


def test_replacing_the_users_list_leaves_its_top_as_plain_cf():
    def top(model):
        return best_items(np.where(USERS.history.toarray() > 0, -np.inf, model.score_items(USERS)), 20)

    literal, plain = top(fitted(fuse="user-list")), top(fitted(name="item-knn"))
    np.testing.assert_array_equal(literal[:, :10], plain[:, :10])
    assert (literal[:, 10:] != plain[:, 10:]).mean() > 0.5


def test_without_a_graph_the_lists_are_the_collaborative_ones():
    bare = DATA.with_graph(DATA.graph.emptied())
    scores = [fit_model("transe-cf", {"ratio": ratio}, bare, Run()).score_items(USERS) for ratio in ([5, 5], [10, 0])]
    np.testing.assert_array_equal(*scores)


def test_the_papers_settings_ask_for_the_papers_transe():
    wanted = new_model("transe-cf", PAPER_SETTINGS).wanted_embedding()
    assert (wanted.dim, wanted.loss, wanted.margin, wanted.negatives, wanted.unit_norm) == (200, "margin", 1, 1, True)


@pytest.mark.parametrize("ratio", [[0, 0], [-1, 5], [5], "5:5"])
def test_a_bad_ratio_is_refused(ratio):
    with pytest.raises(ValidationError, match="ratio"):
        new_model("transe-cf", {"ratio": ratio})
