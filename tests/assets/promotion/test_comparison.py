import numpy as np
import pytest

from kgrec.assets.promotion.comparison import choose_recipe
from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.models.evaluation.estimates import mean_over_users


def choose(leads, n_users=200, listed=("old", "new"), seed=0, **settings):
    """A quarter of the users are the gate's. `leads` are the new recipe's true ones, on it and on validation."""
    random, users = np.random.default_rng(seed), np.arange(n_users)
    parts, ease = {"gate": users[: n_users // 4], "valid": users[n_users // 4 :]}, random.uniform(0, 0.4, n_users)
    figures = {
        name: {
            part: mean_over_users(who, ease[who] + lead + random.normal(0, 0.07, len(who)), n_users)
            for (part, who), lead in zip(parts.items(), its_leads, strict=True)
        }
        for name, its_leads in (("old", (0, 0)), ("new", leads))
    }
    positives = {part: len(who) for part, who in parts.items()}
    return choose_recipe(figures, listed, "old", positives, PromotionSettings(**settings)).asset


def win_rate(*arguments, **options):
    return np.mean([choose(*arguments, seed=seed, **options) == "new" for seed in range(200)])


@pytest.mark.parametrize("n_users", [60, 200, 8000])
def test_an_equal_recipe_seldom_unseats_the_incumbent(n_users):
    assert win_rate((0, 0), n_users) < 0.07


def test_a_clearly_better_recipe_wins_though_the_gate_has_fifteen_users():
    assert win_rate((0.05, 0.05), 60) > 0.9


def test_a_recipe_that_only_fits_validation_does_not():
    assert win_rate((-0.05, 0.05)) < 0.03
    assert win_rate((0, 0.05), 8000) < 0.07


def test_the_settings_decide_what_is_enough():
    assert choose((0.05, 0.05)) == "new"
    assert choose((0.05, 0.05), min_rows=201) == choose((0.05, 0.05), standard_errors=20) == "old"


def test_a_dropped_recipe_gives_way_unless_the_new_one_falls_short():
    assert choose((0, 0), 8000, ["new"], tolerance=0.03) == "new"
    assert choose((-0.04, -0.04), listed=["new"]) == "old"
    assert choose((-0.04, -0.04), 8000, ["new"], tolerance=0.3) == "new"


def test_an_empty_gate_leaves_it_to_validation():
    assert choose((0.5, 0.5), 3, min_rows=1) == "new"
