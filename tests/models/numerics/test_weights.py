import numpy as np

from kgrec.models.numerics.weights import ItemWeights


def test_rounded_weights_take_half_the_space_and_all_are_restored_exactly():
    exact = ItemWeights(np.arange(20), np.random.default_rng(0).normal(0, 0.01, (20, 30)).astype(np.float32))
    np.testing.assert_allclose(exact.rounded().matrix, exact.matrix, rtol=1e-3, atol=1e-7)
    for weights, size in ((exact, 4), (exact.rounded(), 2)):
        state = weights.state("weights")
        assert state["weights"].itemsize == size
        np.testing.assert_array_equal(ItemWeights.from_state("weights", state).matrix, weights.matrix, strict=True)
