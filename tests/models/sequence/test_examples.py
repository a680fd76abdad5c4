import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from kgrec.models.sequence.examples import ExampleSource
from kgrec.models.sequence.items import familiarity
from kgrec.models.sequence.settings import Plan, SasRecSettings
from kgrec.models.testing.planted import planted_log


def steps_of(data, n_negatives=20, epoch=0):
    plan = Plan.of(SasRecSettings(window=4, batch_size=64), data)
    return list(ExampleSource(data, plan, n_negatives).epoch(np.random.default_rng(epoch))[1])


@pytest.fixture(scope="module")
def data():
    return planted_log(n_users=60).training


def test_every_event_of_a_long_history_asks_for_what_follows_it(data):
    steps = steps_of(data)
    places = np.concatenate([step.windows.places for step in steps])
    assert data.events.sizes.max() > 8
    assert_array_equal(np.sort(places), np.flatnonzero(data.events.steps_back > 0))
    for step in steps:
        for place, targets in zip(step.windows.places, step.targets, strict=True):
            later = step.events.items[place + 1 : step.events.offsets[step.events.users[place] + 1]]
            assert targets[0] == later[0]
            assert set(targets) <= set(later)


def test_familiarity_counts_the_whole_past_and_nothing_later(data):
    for step in steps_of(data):
        for row, place in enumerate(step.windows.places):
            past = step.events.items[step.events.offsets[step.events.users[place]] : place + 1]
            expected = familiarity(np.bincount(past, minlength=data.n_items))
            assert_allclose(step.negative_familiarity[row], expected[step.negatives], rtol=1e-5)
            assert_allclose(step.target_familiarity[row], expected[step.targets[row]], rtol=1e-5)


def test_corrected_negatives_stand_for_each_trained_item_once(data):
    steps = [step for epoch in range(100) for step in steps_of(data, 40, epoch)]
    stood_for = sum(np.bincount(step.negatives, np.exp(-step.log_chances), data.n_items) for step in steps)
    assert_allclose(stood_for / len(steps), data.item_counts > 0, rtol=0.4)
