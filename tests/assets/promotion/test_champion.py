"""The stages from stored data to a champion, with the real registry and no Spark."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pytest

from kgrec.assets.erasure.forgetting import erase_users, forget
from kgrec.assets.erasure.hashed import HashedIds
from kgrec.assets.project import load_project
from kgrec.assets.promotion import champion as champion_stage
from kgrec.assets.promotion.crowning import CROWNED_TAG, serving
from kgrec.assets.promotion.forward import read_history
from kgrec.assets.promotion.health import health_problem
from kgrec.assets.promotion.manual import promote
from kgrec.assets.promotion.movement import list_findings
from kgrec.assets.promotion.recipes import OVERRIDES_TAG, is_trial, model_overrides
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.baselines.popularity import Popularity
from kgrec.models.errors import KgrecError
from tests.support.days import LOG, MODELS, Shop, rows_where, until


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    shop = Shop(tmp_path_factory.mktemp("first"))
    assert shop.run(data=until(94)).counts["model"] == "ease"
    return shop


@pytest.fixture
def shop(first, tmp_path):
    shop = Shop(shutil.copytree(first.folder, tmp_path / "shop"))
    shop.run()
    assert not shop.computed
    return shop


def test_each_healthy_day_gives_a_champion_after_scoring_the_last(shop):
    versions = [str(shop.champion.version)]
    for day in (97, 100):
        counts = shop.run(data=until(day)).counts
        versions.append(counts["serving version"])
    shop.run()
    assert not shop.computed
    assert len(set(versions)) == 3

    days = read_history(shop.folders("forward-test")[0]).to_pylist()
    assert [(row["day"], row["version"]) for row in days] == [("2022-04-14", versions[0]), ("2022-04-17", versions[1])]
    assert all(row["champion"] > row["trending"] > 0 for row in days)
    client = shop.registry.client
    (series,) = client.search_runs([shop.registry.experiment_id], "run_name = 'forward test'")
    logged = client.get_metric_history(series.info.run_id, "forward_champion_ndcg_at_20")
    assert [(each.step, each.value) for each in logged] == [(0, days[0]["champion"]), (3, days[1]["champion"])]

    own, twin = (client.get_run(shop.registry.version(counts[key]).run_id) for key in ("version", "evaluated version"))
    assert counts["test ndcg_at_20"] == round(own.data.metrics["test_ndcg_at_20"], 4)
    assert (
        counts["incumbent on the gate"] == own.data.metrics["gate_ndcg_at_20"] == twin.data.metrics["gate_ndcg_at_20"]
    )
    assert f"{counts['test ndcg_at_20']:.4f}" in shop.champion.description


def test_trending_does_exactly_as_well_as_itself(tmp_path):
    shop, settings = Shop(tmp_path), 'models = ["trending"]\nparams.trending.half_life = 0.1'
    for day in (94, 100):
        shop.run(data=until(day), settings=settings)
    (row,) = read_history(shop.folders("forward-test")[0]).to_pylist()
    assert row["champion"] == row["trending"] > 0


def test_unhealthy_data_stays_refused_until_it_is_accepted(shop):
    before, cut = shop.champion.version, rows_where(LOG.rows.users < 370)
    for data in (cut, None):
        with pytest.raises(KgrecError, match=r"of its users are gone.*--set promotion.max_fall=1.*launchpad"):
            shop.run(data=data)
        assert shop.champion.version == before
    shop.run("promotion.max_fall=1")
    accepted = shop.champion.version
    shop.run()
    assert shop.champion.version == accepted != before
    assert health_problem("films", shop.workspace.store.require("health")) is None


def test_users_who_left_the_source_are_lost_data_until_they_are_forgotten(shop):
    gone, rest = LOG.users.ids[370:], rows_where(LOG.rows.users < 370)
    erase_users(shop.registry, HashedIds.of(gone))
    with pytest.raises(KgrecError, match="of its users are gone"):
        shop.run(data=rest)
    forget(shop.registry, gone)
    assert shop.run().counts["promoted"]


def test_a_trial_serves_nothing_until_asked_and_standing_overrides_are_no_trial(shop):
    before, trial = str(shop.champion.version), 'models=["popularity"]'
    summary = shop.run(trial)
    assert (summary.counts["serving version"], summary.counts["serving model"]) == (before, "ease")
    assert "--set promotion.tolerance=1" in summary.warnings[0]
    assert shop.registry.aliases()["challenger"] == summary.counts["version"]

    adopted = shop.run(trial, "promotion.tolerance=1").counts
    assert (adopted["serving version"], adopted["serving model"]) == (summary.counts["version"], "popularity")
    assert shop.run(trial, data=until(97)).counts["promoted"]
    assert not shop.run('models=["ease"]').counts["promoted"]  # However much better it is.
    assert "beats" in shop.run().counts["reason"]
    assert shop.champion.tags["kgrec.model"] == "ease"


@pytest.mark.parametrize("edit", ['models = ["popularity"]', f"{MODELS}\nparams.ease.regularisation = 0.001"])
def test_a_better_recipe_that_was_dropped_goes_on_being_refitted(shop, edit):
    before = shop.champion
    summary = shop.run(data=until(97), settings=edit)
    assert summary.counts["evaluated by"] == "incumbent"
    assert shop.champion.version != before.version
    assert shop.champion.tags["kgrec.settings"] == before.tags["kgrec.settings"]
    assert "--set promotion.tolerance=1" in summary.warnings[0]
    shop.run(settings=edit)
    assert not shop.computed
    shop.run("promotion.tolerance=1", settings=edit)
    assert shop.champion.tags["kgrec.settings"] != before.tags["kgrec.settings"]


@pytest.mark.parametrize("refit", ["true", "false"])
def test_new_rules_give_a_new_version_and_fit_nothing(shop, refit, monkeypatch):
    shop.run(settings=f"{MODELS}\nrefit = {refit}")
    before, folders = shop.champion, shop.folders("ease", "popularity", "incumbent")
    monkeypatch.delattr("kgrec.assets.promotion.candidate.refit_model")
    ruled = f"{MODELS}\nrefit = {refit}\nrules.where = \"item != 'i001'\""
    shop.run(settings=ruled)
    assert shop.champion.version != before.version
    assert json.loads(shop.registry.bundle(shop.champion).info["kgrec.rules"]) == {"where": "item != 'i001'"}
    assert shop.champion.tags["kgrec.fitted_on"] == before.tags["kgrec.fitted_on"]
    shop.run(settings=ruled)
    assert not shop.computed
    assert shop.folders("ease", "popularity", "incumbent") == folders


def test_an_alias_moved_in_mlflow_is_a_promotion_by_hand(shop):
    before, chosen = str(shop.champion.version), shop.registry.aliases()["popularity"]
    shop.registry.client.set_registered_model_alias("films", "champion", chosen)
    for data in (None, until(97)):
        counts = shop.run(data=data).counts
        assert (counts["serving version"], counts["serving model"], counts["pinned"]) == (chosen, "popularity", True)
    assert shop.registry.aliases()["previous"] == before
    assert shop.champion.tags["kgrec.decision"] == "promoted by hand"
    promote(shop.registry, "champion", pinned=False)
    assert shop.run().counts["serving version"] == counts["version"]


@pytest.mark.parametrize("mover", [None, "mlflow", "kgrec promote"])
def test_an_alias_moved_in_the_releases_registry_is_too(shop, mover):
    registry, chosen = shop.registry, shop.registry.aliases()["popularity"]
    if mover == "mlflow":
        registry.set_alias("champion", chosen)
    elif mover:
        promote(registry, chosen, pinned=False)
    registry.client.delete_registered_model_tag("films", CROWNED_TAG)
    assert (str(serving(registry).version) == chosen) == bool(mover)
    assert registry.is_pinned() == (mover == "mlflow")


def test_overrides_that_train_the_releases_champion_are_no_trial(shop):
    shop.registry.client.delete_model_version_tag("films", shop.champion.version, OVERRIDES_TAG)
    for override, expected in (("seed=1", False), ('models=["popularity"]', True)):
        workspace = Workspace(load_project(shop.folder / "kgrec.toml", [override]), "films")
        assert is_trial(workspace, model_overrides(workspace), shop.champion) == expected


def test_the_same_trial_on_changed_data_is_a_problem(shop):
    trial = 'models=["popularity"]'
    assert not shop.run(trial).counts["problem"]
    assert "--set promotion.tolerance=1" in shop.run(trial, data=until(97)).counts["problem"]
    assert shop.run(trial).counts["problem"]


def test_a_pin_set_during_the_refit_holds(shop, monkeypatch):
    pinned, register = shop.registry.aliases()["popularity"], champion_stage.candidate_version

    def refit_while_someone_rolls_back(*arguments):
        promote(shop.registry, pinned, pinned=True)
        return register(*arguments)

    monkeypatch.setattr(champion_stage, "candidate_version", refit_while_someone_rolls_back)
    assert shop.run(data=until(97)).counts["serving version"] == str(shop.champion.version) == pinned


def test_a_damaged_champion_is_replaced_though_pinned_but_not_by_bad_data(shop):
    damaged = promote(shop.registry, "champion", pinned=True)
    shutil.rmtree(shop.workspace.project.home / "artifacts" / "films" / shop.champion.run_id)
    with pytest.raises(KgrecError, match="missing or damaged"):
        promote(shop.registry, damaged, pinned=True)
    with pytest.raises(KgrecError, match="Training is blocked"):
        shop.run(data=rows_where(LOG.rows.users < 370))
    counts = shop.run(data=until(94)).counts
    assert counts["serving version"] != damaged
    assert not counts["pinned"]


def test_a_refit_whose_lists_are_like_no_others_is_refused(first):
    sound = first.registry.bundle(first.champion)
    seen = np.argsort(sound.trend)[:10]

    class Broken(Popularity):
        def score_items(self, users):
            return np.tile(np.isin(np.arange(users.n_items), seen), (len(users), 1)).astype(np.float32)

    broken = replace(sound, model=Broken(Popularity.Settings()))
    assert [each.share for each in list_findings(sound, sound, sound)] == [0, 0, 0]
    assert [each.name for each in list_findings(sound, sound, broken) if each.problem] == ["top tens unfamiliar"]
    assert not any(each.problem for each in list_findings(sound, broken, broken))
