import math

import numpy as np
import pytest
from scipy import stats
from scipy.special import expit

from kgrec.models.data import Pairs
from kgrec.models.evaluation.estimates import estimate, holm, mean_over_users
from kgrec.models.evaluation.metrics import auc, f1, grouped_auc
from kgrec.models.evaluation.protocol import Evaluation

USERS = 150


def clicks(seed):
    """Users differ in level and in how well they are predicted, so their rows are far from independent."""
    random = np.random.default_rng(seed)
    users = np.repeat(np.arange(USERS), random.integers(1, 30, USERS))
    labels = random.integers(0, 2, len(users))
    scores = random.normal(1, 1, USERS)[users] * labels + random.normal(0, 1, USERS)[users]
    probabilities = expit(scores + random.normal(-0.5, 1, len(users))).round(2)
    return Evaluation(Pairs(users, np.arange(len(users)), labels), probabilities, None)


@pytest.mark.parametrize("metric", ["auc", "f1", "user_auc"])
def test_the_standard_error_is_the_spread_between_samples_of_users(metric):
    samples = [clicks(seed) for seed in range(300)]
    estimates = [estimate(metric, sample, USERS) for sample in samples]
    values = np.array([each.value for each in estimates])
    assert np.mean([each.variance for each in estimates]) ** 0.5 == pytest.approx(values.std(), rel=0.1)
    assert 0.91 < np.mean([abs(each.value - values.mean()) < each.margin for each in estimates]) < 0.98

    pairs, scores = samples[0].pairs, samples[0].probabilities
    expected = {
        "auc": auc(pairs.labels, scores),
        "f1": f1(pairs.labels, scores),
        "user_auc": grouped_auc(pairs.users, pairs.labels, scores).mean(),
    }
    assert values[0] == pytest.approx(expected[metric])


def test_a_difference_of_means_is_a_paired_t_test():
    random = np.random.default_rng(0)
    users, before = np.arange(0, 40, 2), random.random(20)
    after = before + random.normal(0.03, 0.1, 20)
    difference = mean_over_users(users, after, 40) - mean_over_users(users, before, 40)
    reference = stats.ttest_rel(after, before)
    assert difference.p_value == pytest.approx(reference.pvalue)
    assert difference.value + difference.margin == pytest.approx(reference.confidence_interval().high)


def test_identical_models_and_too_few_users_show_no_difference():
    same = estimate("auc", clicks(0), USERS)
    assert (same - same).p_value == 1
    for n in (0, 1):
        few = mean_over_users(np.arange(n), np.ones(n), 5)
        assert math.isnan(few.margin) and math.isnan(few.p_value)


def test_holm():
    assert holm([0.01, 0.04, 0.03, 0.005]) == pytest.approx([0.03, 0.06, 0.06, 0.02])
    assert holm([0.9, 0.6]) == [1, 1]
