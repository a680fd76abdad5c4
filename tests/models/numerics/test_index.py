import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kgrec.models.numerics.index import VectorIndex
from kgrec.models.numerics.topk import NO_ITEM, best_items

random = np.random.default_rng(0)
TOPICS = random.standard_normal((50, 16))
VECTORS = (TOPICS[random.integers(0, 50, 20_000)] + random.standard_normal((20_000, 16))) * random.lognormal(
    0, 0.3, (20_000, 1)
)
QUERIES = TOPICS + random.standard_normal(TOPICS.shape)
INDEX = VectorIndex(VECTORS)


@pytest.mark.parametrize("share", [1, 0.3, 0.05, 0.002])
def test_it_keeps_the_exact_top_ten_under_any_filter(share):
    flags = np.random.default_rng(1).random(len(VECTORS)) < share
    exact = np.where(flags, QUERIES @ VECTORS.T, -np.inf)
    items, scores = INDEX.search(QUERIES, 10, None if share == 1 else flags)
    assert_allclose(scores, np.take_along_axis(exact, items, 1), atol=1e-4)
    assert (items[:, :, None] == best_items(exact, 10)[:, None]).any(2).mean() >= 0.98


def test_an_answer_depends_neither_on_the_batch_nor_on_the_build():
    assert_array_equal(VectorIndex(VECTORS).search(QUERIES[7:8], 10)[0][0], INDEX.search(QUERIES, 10)[0][7])


@pytest.mark.parametrize("vectors", [VECTORS[:1], VECTORS[:40], np.zeros((40, 16))])
def test_a_list_holds_every_allowed_item_before_its_padding(vectors):
    index = VectorIndex(vectors)
    for flags in (None, np.arange(len(vectors)) % 2 == 1):
        wanted = np.arange(len(vectors)) if flags is None else np.flatnonzero(flags)
        items, scores = index.search(QUERIES[:1], 100, flags)
        assert sorted(items[0, : len(wanted)]) == wanted.tolist()
        assert (items[0, len(wanted) :] == NO_ITEM).all()
        assert np.isneginf(scores[0, len(wanted) :]).all()
