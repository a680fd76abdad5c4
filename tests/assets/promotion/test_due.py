"""Retraining between two comparisons, with the real registry and no Spark."""

import shutil

import pytest

from kgrec.assets.erasure.forgetting import forget
from kgrec.assets.promotion.due import COMPARE_NOW, NEXT, UNTIL
from kgrec.assets.promotion.manual import promote
from kgrec.assets.pruning import prune_dataset
from kgrec.assets.reporting.page import PAGE
from kgrec.assets.views import current_models
from kgrec.models.data.interactions import DAY
from kgrec.models.testing.planted import FIRST_DAY
from tests.support.days import LOG, Shop, rows_where, until
from tests.support.stored import bring_up

MODELS = ("popularity", "ease")
SETTINGS = """
models = ["popularity", "ease"]
promotion = { compare_under_rows = 0, compare_every_days = 5, compare_after_change = 0.5 }
retention = { champions = 1, retrainings = 1 }
"""


@pytest.fixture(scope="module")
def compared(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("compared"), SETTINGS)
    shop.run(data=until(92))
    bring_up(shop.workspace, "report")
    return shop


@pytest.fixture
def shop(compared, tmp_path):
    shop = Shop(shutil.copytree(compared.folder, tmp_path / "shop"), SETTINGS)
    shop.run()
    return shop


def decision(shop):
    return shop.workspace.store.require("comparison").summary.counts


def test_later_days_refit_the_champions_recipe_alone_until_a_comparison_is_due(shop):
    evaluated, first = shop.folders(*MODELS), shop.champion
    dates = [decision(shop)[key] for key in (UNTIL, NEXT)]
    for day in (93, 94, 95):
        before = shop.champion
        summary = shop.run(data=until(day))
        assert shop.folders(*MODELS) == evaluated
        assert shop.champion.version != before.version
        assert shop.champion.tags["kgrec.twin"] == first.tags["kgrec.twin"]
        assert shop.champion.tags["kgrec.data.splits"] == shop.workspace.store.require("splits").digest
        bundle = shop.registry.bundle(shop.champion)
        assert bundle.end == until(day).latest[1]
        assert bundle.n_trained_users == until(day).everything().n_users
        assert [summary.counts[key] for key in (UNTIL, NEXT)] == dates
        assert dates[0] in shop.champion.description

    page = (bring_up(shop.workspace, "report")[0].folder / PAGE).read_text()
    for text in (*dates, f"Version {shop.champion.version}:", 'id="leaderboard"', 'id="in-service"'):
        assert text in page
    prune_dataset(shop.registry, keep=0)
    shop.run()
    assert not shop.computed
    assert shop.folders(*MODELS) == evaluated

    shop.run(data=until(98))
    assert not set(shop.folders(*MODELS)) & set(evaluated)
    assert decision(shop)[UNTIL] > dates[0]


def _forget_a_user(shop):
    forget(shop.registry, [until(92).users.ids[0]])


def _serve_an_older_comparison(shop):
    shop.run(data=until(91), settings=SETTINGS.replace("compare_under", "max_fall = 1, compare_under"))
    promote(shop.registry, "previous", pinned=False)


def _evaluate_one_model(shop):
    shop.run(COMPARE_NOW, data=until(93), until="ease")


@pytest.mark.parametrize(
    ("event", "overrides", "reason"),
    [
        (None, ["params.ease.regularisation=3"], "the settings"),
        (None, ["promotion.compare_after_change=0.001"], "of the rows are new or gone"),
        (_forget_a_user, [], "erased"),
        (_serve_an_older_comparison, [], "not from the last comparison"),
        (_evaluate_one_model, [], "not all evaluated on the same data"),
    ],
)
def test_a_comparison_comes_sooner_when_the_figures_no_longer_stand(shop, event, overrides, reason):
    shop.run(data=until(93))
    assert not decision(shop)["due"]
    if event:
        event(shop)
    evaluated = shop.folders(*MODELS)
    shop.run(*overrides, data=until(94))
    assert reason in decision(shop)["reason"]
    assert not set(shop.folders(*MODELS)) & set(evaluated)


def test_an_edit_of_the_past_alone_is_evaluated(shop):
    shop.run(data=rows_where((LOG.details.times < (FIRST_DAY + 92) * DAY) & (LOG.rows.items != 7)))
    assert "no event is later" in decision(shop)["reason"]


def test_the_page_of_a_comparison_that_was_asked_for_gains_its_date_on_the_next_night(shop):
    shop.run(COMPARE_NOW, data=until(93))
    bring_up(shop.workspace, "report")
    shop.run(data=until(94))
    assert decision(shop)[UNTIL] in (bring_up(shop.workspace, "report")[0].folder / PAGE).read_text()


def test_a_model_that_is_evaluated_alone_is_never_set_beside_kept_ones(shop):
    shop.run(data=until(93))
    shop.run(COMPARE_NOW, until="ease")
    assert current_models(shop.workspace.store) == ["ease"]
