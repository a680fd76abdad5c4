from dataclasses import replace

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from kgrec.models.data import Interactions
from kgrec.models.data.interactions import DAY
from kgrec.models.data.span import time_span
from kgrec.models.data.trends import Fading, Timeline
from kgrec.models.fusion.timed.trends import Trends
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


@settings(deadline=None)
@given(st.integers(0, 10_000))
def test_a_few_strays_neither_move_the_span_nor_age_the_other_likes(seed):
    random = np.random.default_rng(seed)
    times, strays = np.sort(random.integers(30 * DAY, size=400)), np.sort(random.integers(40, 5000, size=15)) * DAY
    assert time_span(times) == time_span(np.r_[strays, times, -strays]) == (times[0], times[-1])

    usual = Timeline(random.integers(4, size=400), times, 5)
    timeline = Timeline(np.r_[usual.items, np.full(15, 4)], np.r_[times, strays], 5)
    np.testing.assert_allclose(timeline.counts(2), np.r_[usual.counts(2)[:4], 15])
    moments = np.r_[times[::50], strays + 1]
    table, rows = timeline.counts_before(moments, 2)
    expected = [timeline.counts(2, n_likes) for n_likes in np.searchsorted(timeline.times, moments)]
    np.testing.assert_allclose(table[rows], expected, rtol=1e-4, atol=1e-9)
    chosen = Fading(timeline, 2).at(moments[:, None], np.tile(np.arange(5), (len(moments), 1)))
    np.testing.assert_allclose(chosen, expected, rtol=1e-4, atol=1e-9)


def test_a_like_from_the_future_leaves_the_service_its_ready_counts():
    random = np.random.default_rng(0)
    usual = Timeline(random.integers(4, size=400), np.sort(random.integers(30 * DAY, size=400)), 5)
    timeline = Timeline(np.r_[usual.items, 4], np.r_[usual.times, 9000 * DAY], 5)
    now, items = np.array([usual.end + 1, 9000 * DAY]), np.tile(np.arange(5), (2, 1))
    assert [timeline.settled(each) for each in (now, now + 9000 * DAY, now - 1, now + 1)] == [400, 401, None, None]
    np.testing.assert_array_equal(Trends(timeline, 2).at(now, items), Trends(usual, 2).at(now, items))
    np.testing.assert_array_equal(Fading(timeline, 2).at(now[:, None], items)[0], Fading(usual, 2).latest)
    assert "by_item" not in vars(timeline)


def test_a_log_that_resumes_after_a_pause_has_a_new_end():
    assert time_span(np.r_[np.arange(5000), np.full(101, 90 * DAY)]) == (0, 90 * DAY)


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


def test_one_row_from_the_far_future_does_not_move_the_moment_of_asking():
    data = planted_log().training
    stray = Interactions.of(np.zeros(1), 1, np.array([4]), data.end + 9000 * DAY)
    assert replace(data, anonymous=stray).end == replace(data, anonymous=stray.where(np.array([False]))).end


def test_news_is_served_with_a_shorter_half_life_than_steady_favourites():
    random = np.random.default_rng(0)
    times = np.sort(random.integers(200 * DAY, size=30_000))
    stories = 5 * (times // DAY - random.geometric(0.4, len(times))).clip(0) + random.integers(5, size=len(times))
    favourites = 1000 + random.zipf(1.3, len(times)) % 500
    news = Timeline(np.where(random.random(len(times)) < 0.5, stories, 1000 + times % 500), times, 1500)
    steady = Timeline(favourites, times, 1500)
    assert news.daily_half_life <= 2 < news.half_life
    assert steady.daily_half_life == steady.half_life
