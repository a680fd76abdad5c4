import numpy as np
import pytest
from numpy.testing import assert_array_equal

from kgrec.models.data.interactions import Interactions
from kgrec.models.sequence.windows import PADDING, Windows, next_moments, with_baskets_shuffled


@pytest.mark.parametrize("seed", range(10))
def test_windows_cover_each_event_once_and_keep_to_one_span(seed):
    random = np.random.default_rng(seed)
    width, offsets = int(random.integers(1, 9)), np.cumsum(np.r_[0, random.integers(0, 30, 20)])
    windows = Windows.covering(offsets[:-1], offsets[1:], width, random.integers(width, size=20))
    assert_array_equal(np.sort(windows.places), np.arange(offsets[-1]))
    assert 1 <= windows.sizes.min() <= windows.sizes.max() <= width
    first, last = np.searchsorted(offsets, [windows.starts, windows.starts + windows.sizes - 1], "right")
    assert_array_equal(first, last)


@pytest.mark.parametrize("seed", range(10))
def test_packing_keeps_each_window_whole_in_one_row_and_wastes_little(seed):
    sizes = np.minimum(np.random.default_rng(seed).geometric(0.2, 200), 16)
    packing = Windows(np.cumsum(sizes) - sizes, sizes).packed()
    for window, size in enumerate(sizes):
        rows, columns = np.nonzero(packing.owners == window)
        assert len(set(rows)) == 1
        assert_array_equal(columns, columns[0] + np.arange(size))
    assert (packing.owners == PADDING).mean() < 0.15


def test_shuffling_stays_within_each_basket():
    users, times = np.repeat([0, 1], 20), np.repeat([5, 7, 7, 9], 10)
    shuffled = with_baskets_shuffled(Interactions.of(users, 2, np.arange(40), times), np.random.default_rng(0))
    assert_array_equal(np.sort(shuffled.items.reshape(4, 10)).ravel(), np.arange(40))
    assert (shuffled.items != np.arange(40)).any()


def test_a_last_event_is_followed_by_the_moment_of_asking():
    events = Interactions.of(np.array([0, 0, 2]), 3, np.arange(3), np.array([1, 2, 3]))
    assert next_moments(events, np.array([10, 20, 30])).tolist() == [2, 10, 30]
