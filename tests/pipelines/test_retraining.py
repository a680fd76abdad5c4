"""What retraining does to the champion, on good data and on bad."""

import json

import dagster as dg
import numpy as np
import pandas as pd

from kgrec.models.recommender import Recommender
from kgrec.pipelines.instance import open_instance
from kgrec.pipelines.triggers import failure_sensor
from tests.support.projects import recomputed


def test_fresh_data_is_promoted_and_forgets_a_deleted_rating_and_can_be_rolled_back(shop, trained_shop):
    first = shop.champion
    ratings = pd.read_csv(shop.path / "ratings.csv", dtype={"item": str})
    user, item = ratings.loc[0, ["user", "item"]]
    (shop.path / "ratings.csv").write_text(ratings[1:].to_csv(index=False) + (shop.path / "later.csv").read_text())
    shop.run()
    second = shop.registry.aliased("champion")
    assert str(second.version) != first
    assert json.loads(second.tags["kgrec.comparison"])["rival's lead"] < 0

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


def test_later_events_refit_the_champion_alone_and_a_model_that_is_asked_for_is_evaluated(shop):
    first = shop.registry.aliased("champion")
    (shop.path / "ratings.csv").write_text("".join((shop.path / f"{n}.csv").read_text() for n in ("ratings", "later")))
    shop.set("promotion = { compare_under_rows = 0, compare_every_days = 3650, compare_after_change = 1 }")
    done = shop.run()
    assert not recomputed(done) & {"popularity", "ease", "metrics"}
    assert "Test figures are from the events until" in done.stderr
    assert shop.champion != str(first.version)
    assert shop.registry.aliased("champion").tags["kgrec.twin"] == first.tags["kgrec.twin"]
    assert recomputed(shop.kgrec("run", "--until", "popularity")) == {"popularity"}


def test_corrupt_data_trains_nothing_and_calls_the_hook_once_a_run_until_it_is_accepted(shop):
    aliases, heard = shop.registry.aliases(), shop.hook()

    def permute(ratings):
        items = ratings["item"].unique()
        return ratings.assign(item=ratings["item"].map(dict(zip(items, np.roll(items, 7), strict=True))))

    shop.edit_ratings(permute)
    for calls in (1, 2):
        done = shop.run(fails=True)
        assert "kgrec run shop --set promotion.max_fall=1" in done.stderr.splitlines()[-1]
        assert [call[:25] for call in heard()] == ["shop Training is blocked,"] * calls
    assert shop.registry.aliases() == aliases
    with open_instance(shop.project) as instance:
        failure_sensor(shop.project)(dg.build_sensor_context(instance))
    shop.run("promotion.max_fall=1")
    assert shop.champion != aliases["champion"]
    assert len(heard()) == 2


def test_another_split_and_threshold_give_a_new_champion(shop):
    champion = shop.champion
    shop.run("split.method=leave-last-out", "ratings.threshold=5")
    assert shop.champion != champion


def test_reordered_rows_retrain_nothing(shop):
    answer = shop.recommend("--user", "u1")
    shop.edit_ratings(lambda ratings: ratings.sample(frac=1, random_state=0))
    assert recomputed(shop.run()) <= {"ratings", "catalogue", "interactions", "report"}
    assert shop.recommend("--user", "u1") == answer


def test_one_models_failure_keeps_the_others_results(shop):
    champion = shop.champion
    done = shop.run('models=["item-knn", "bpr"]', "params.bpr.learning_rate=1e30", fails=True)
    assert "item-knn" in done.stdout
    assert "bpr" in done.stderr.splitlines()[-1]
    assert "item-knn" in set(shop.table("metrics")["model"])
    assert "item-knn" in shop.registry.aliases()
    assert shop.champion == champion
