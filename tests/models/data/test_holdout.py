from dataclasses import replace

import numpy as np
import pytest

from kgrec.models.data import Interactions, LogTraits, Pairs
from kgrec.models.data.dataset import Details, Part, build_dataset
from kgrec.models.testing.planted import planted_catalogue, planted_dataset, planted_log


def own_rows(dataset, user):
    mine = np.flatnonzero((dataset.rows.users == user) & (dataset.details.weights != 0))
    details = dataset.details
    return list(
        zip(dataset.rows.items[mine], details.times[mine], details.weights[mine], dataset.parts[mine], strict=True)
    )


def standing(rows):
    return {item for item, weight in {item: weight for item, _, weight, _ in rows}.items() if weight > 0}


@pytest.mark.parametrize("part", [Part.VALID, Part.GATE, Part.TEST])
@pytest.mark.parametrize("repeats", [True, False])
def test_under_a_time_split_the_past_is_history_and_the_rest_of_the_part_is_the_target(part, repeats):
    dataset = planted_log(repeats=True)
    dataset = replace(dataset, traits=replace(dataset.traits, repeats=repeats))
    holdout, works = dataset.holdout(part), dataset.catalogue.graph.editions
    liked = dataset.rows.where((dataset.parts == part) & (dataset.rows.labels == 1) & (dataset.rows.users >= 0))
    assert holdout.numbers.tolist() == np.unique(liked.users).tolist()
    unreachable = 0
    for place, (user, moment) in enumerate(zip(holdout.numbers, holdout.users.moments, strict=True)):
        rows = own_rows(dataset, user)
        past, future = [r for r in rows if r[1] < moment], [r for r in rows if r[1] >= moment and r[3] == part]
        assert future[0][1] == moment
        assert set(holdout.users.history[[place]].indices) == standing(past)
        had = {row[0] for row in past}
        barred = set(works[list(had - standing(past) if repeats else had)])
        assert set(holdout.targets[[place]].indices) == {item for item in standing(future) if works[item] not in barred}
        unreachable += sum(works[item] in barred for item in standing(future))
    assert holdout.n_unreachable == unreachable
    assert (holdout.numbers >= dataset.n_warm_users).any(), "newcomers count"


def test_nothing_that_is_fitted_is_later_than_the_part_that_it_is_judged_on():
    dataset = planted_log()
    assert dataset.training.end <= dataset.holdout(Part.VALID).users.moments.min()
    assert dataset.training.end < dataset.before_test.end <= dataset.holdout(Part.TEST).users.moments.min()
    assert dataset.before_test.valid is None
    assert len(dataset.training.anonymous.items) > 0


def test_under_leave_last_out_the_test_history_ends_with_the_validation_item():
    dataset = planted_log(split="leave-last-out", repeats=False)
    test = dataset.holdout(Part.TEST)
    assert dataset.before_test is dataset.training
    for place, user in enumerate(test.numbers):
        earlier = [row for row in own_rows(dataset, user) if row[3] != Part.TEST]
        assert test.past.take([place]).items.tolist() == [row[0] for row in earlier]
    assert np.diff(test.targets.indptr).max() == 1


def test_a_return_undoes_earlier_likes_and_a_later_like_undoes_it():
    events = Interactions.of(np.zeros(6), 1, np.array([1, 2, 1, 2, 3, 2]), weights=np.array([5, 5, -1, -1, 1, 5]))
    assert events.likes().items.tolist() == [3, 2]
    assert events.dislikes().items.tolist() == [1]


def test_a_dislike_undoes_a_like_of_the_same_moment_and_a_view_overwrites_no_rating():
    rows = Pairs(np.zeros(4, int), np.array([1, 1, 2, 2]), np.array([-1, 1, 1, 1]))
    details = Details(np.array([0, 0, 0, 1]), np.array([0, 1, 1, 2]), np.array([-1.0, 1, 1, 1]), np.ones(4))
    traits = LogTraits(timed=True, events={"dislike": -1, "rating": 1, "view": 1})
    ratings = np.array([np.nan, 4, 5, np.nan])
    data = build_dataset(["u"], planted_catalogue(), rows, ratings, np.zeros(4), details, traits).everything()
    assert data.positives.indices.tolist() == [2]
    assert data.ratings[0, 2] == 5


def test_a_tested_model_meets_the_whole_training_file_that_validation_was_carved_from():
    dataset = planted_dataset()
    dataset = replace(dataset, traits=replace(dataset.traits, split="ready-made", carved=True))
    in_file = dataset.rows.where(dataset.parts < Part.TEST).positives(dataset.before_test.positives.shape)
    test, valid = dataset.holdout(Part.TEST), dataset.holdout(Part.VALID)
    assert not (dataset.before_test.positives != in_file).nnz
    assert not (test.users.history != in_file[test.numbers]).nnz
    assert not (valid.users.history != dataset.training.positives[valid.numbers]).nnz
