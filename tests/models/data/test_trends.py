from dataclasses import replace

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from kgrec.models.data import Interactions
from kgrec.models.data.interactions import DAY
from kgrec.models.data.trends import Timeline
from kgrec.models.testing.planted import planted_log


@given(st.integers(0, 10_000), st.sampled_from([0.5, 7.0, 2000.0]))
def test_the_counts_at_a_moment_are_those_of_the_likes_strictly_before_it(seed, half_life):
    random = np.random.default_rng(seed)
    timeline = Timeline(random.integers(5, size=40), np.sort(random.integers(20, size=40)) * DAY, 5)
    moments = random.integers(-1, 23, size=6) * DAY
    table, rows = timeline.counts_before(moments, half_life)
    for moment, counts in zip(moments, table[rows], strict=True):
        early = timeline.times < moment
        ages = (timeline.times[early].max(initial=0) - timeline.times[early]) / DAY
        expected = np.bincount(timeline.items[early], 0.5 ** (ages / half_life), 5)
        np.testing.assert_allclose(counts, expected, rtol=1e-4, atol=1e-9)


def test_one_users_day_counts_once_and_anonymous_likes_all_count():
    likes = Interactions.of(np.array([0, 0, 0, 1]), 2, np.full(4, 3), np.array([1, 2, DAY, DAY]))
    anonymous = Interactions.of(np.zeros(2), 1, np.array([4, 4]), DAY)
    assert np.bincount(Timeline.of(likes, anonymous, 5).items).tolist() == [0, 0, 0, 3, 2]


def test_the_trend_follows_the_season_where_popularity_does_not():
    dataset = planted_log(n_users=1500, repeats=False)
    data = dataset.training
    coming = np.bincount(dataset.rows.items[(dataset.parts > 0) & (dataset.rows.labels == 1)], minlength=120)
    timeless = replace(data, traits=replace(data.traits, timed=False))
    assert np.corrcoef(data.trend, coming)[0, 1] > np.corrcoef(timeless.trend, coming)[0, 1] + 0.2
