"""What retraining does to the champion, on good data and on bad."""

import json
import shutil

import numpy as np
import pandas as pd

from kgrec.assets.project import load_project
from kgrec.assets.promotion import champion as champion_stage
from kgrec.assets.promotion.manual import promote
from kgrec.models.recommender import Recommender
from kgrec.pipelines.running import run_dataset
from tests.support.projects import recomputed


def test_fresh_data_is_promoted_and_forgets_a_deleted_rating_and_can_be_rolled_back(shop, trained_shop):
    first = shop.champion
    ratings = pd.read_csv(shop.path / "ratings.csv", dtype={"item": str})
    user, item = ratings.loc[0, ["user", "item"]]
    (shop.path / "ratings.csv").write_text(ratings[1:].to_csv(index=False) + (shop.path / "later.csv").read_text())
    shop.run()
    second = shop.registry.aliased("champion")
    assert str(second.version) != first
    assert json.loads(second.tags["kgrec.comparison"]).keys() == {"the champion's gate", "today's gate"}

    def consumed(version):
        bundle = Recommender.load(f"models:/shop/{version}", shop.registry.uri).bundle
        return bundle.catalogue.items.names(bundle.history.take(bundle.users.numbers([user])).items)

    assert item in consumed(first)
    assert item not in consumed(second.version)

    shop.kgrec("promote", "shop", "--rollback")
    assert "pinned" in shop.run("params.ease.regularisation=40", "promotion.tolerance=1").stderr
    assert shop.champion == first
    shop.kgrec("promote", "shop", "--unpin")
    shop.run("params.ease.regularisation=40", "promotion.tolerance=1")
    assert shop.champion != first

    before = set(shop.table("versions")["version"])
    shop.kgrec("prune", "shop", "--keep", "0")
    assert set(shop.table("versions")["version"]) < before
    for alias in shop.registry.aliases():
        assert Recommender.load(f"models:/shop@{alias}", shop.registry.uri).recommend(user).items
    assert trained_shop.recommend(
        "--user", user, "--model", "popularity"
    )  # The copy's pruning left the original alone.


def test_permuted_item_ids_leave_the_champion_alone(shop):
    champion, answer = shop.champion, shop.recommend("--user", "u1")

    def permute(ratings):
        items = ratings["item"].unique()
        return ratings.assign(item=ratings["item"].map(dict(zip(items, np.roll(items, 7), strict=True))))

    shop.edit_ratings(permute)
    message = shop.run().stderr
    challenger = shop.registry.aliased("challenger")
    assert f"kgrec promote shop {challenger.version}" in message
    assert "on the champion's gate rows" in challenger.tags["kgrec.reason"]
    assert (shop.champion, shop.recommend("--user", "u1")) == (champion, answer)


def test_reordered_rows_retrain_nothing(shop):
    answer = shop.recommend("--user", "u1")
    shop.edit_ratings(lambda ratings: ratings.sample(frac=1, random_state=0))
    assert recomputed(shop.run()) <= {"ratings", "catalogue", "interactions", "report"}
    assert shop.recommend("--user", "u1") == answer


def test_a_changed_split_keeps_the_champion_until_it_is_promoted_by_hand(shop):
    champion = shop.champion
    assert "the split or the threshold changed" in shop.run("split.seed=1").stderr
    assert shop.champion == champion
    shop.kgrec("promote", "shop", "challenger")
    assert shop.champion != champion
    assert "stays champion" not in shop.run("split.seed=1").stderr


def test_a_pin_set_during_the_refit_holds(shop, monkeypatch):
    pinned, register_refit = shop.registry.aliases()["popularity"], champion_stage._register_refit

    def refit_while_someone_rolls_back(*arguments):
        promote(shop.registry, pinned, pinned=True)
        return register_refit(*arguments)

    monkeypatch.setattr(champion_stage, "_register_refit", refit_while_someone_rolls_back)
    overrides = ["params.ease.regularisation=40"]
    run_dataset(load_project(shop.project.config, overrides), "shop", ["champion"], overrides).raise_for_failure()
    assert shop.champion == pinned


def test_lost_model_files_are_trained_again(shop):
    shutil.rmtree(shop.project.home / "artifacts")
    done = shop.run()
    assert {"popularity", "ease"} <= recomputed(done)
    assert "kgrec promote shop" in done.stderr


def test_a_sharp_fall_in_ratings_blocks_training_every_time(shop):
    versions = shop.registry.aliases()
    shop.edit_ratings(lambda ratings: ratings[: len(ratings) // 2])
    for _ in range(2):
        assert "Training is blocked: the ratings fell" in shop.run(fails=True).stderr
    assert shop.registry.aliases() == versions


def test_one_models_failure_keeps_the_others_results(shop):
    champion = shop.champion
    done = shop.run('models=["item-knn", "bpr"]', "params.bpr.learning_rate=1e30", fails=True)
    assert "item-knn" in done.stdout
    assert "bpr" in done.stderr.splitlines()[-1]
    assert "item-knn" in set(shop.table("metrics")["model"])
    assert "item-knn" in shop.registry.aliases()
    assert shop.champion == champion
