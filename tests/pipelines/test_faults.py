"""Crashes, a full disk and rival runs."""

import os
import shutil
import signal
import subprocess

import pytest

from kgrec.assets.storage.store import Store
from kgrec.assets.views import stored_table
from kgrec.models.errors import KgrecError
from kgrec.models.recommender import Recommender
from kgrec.pipelines.instance import open_instance
from tests.support.projects import recomputed
from tests.support.servers import wait_until

SLOW_MODEL = ('models=["ease", "bpr"]', "params.bpr.epochs=40", "params.bpr.patience=0")


def answer(folder):
    return Recommender.load("models:/shop@champion", folder.registry.uri).recommend("u1")


def append_later_ratings(folder):
    with (folder.path / "ratings.csv").open("a") as ratings:
        ratings.write((folder.path / "later.csv").read_text())


def test_kill_9_at_every_stage_loses_nothing(shop):
    before, home = answer(shop), shop.project.home
    append_later_ratings(shop)
    moments = {
        "ingestion": "tables/shop/ratings/*/",
        "Spark": "tables/shop/interactions/*/*.parquet",
        "registration": "tables/shop/bpr/*/model",
        "training": "checkpoints/shop/bpr.*",
    }
    for stage in ("ingestion", "Spark", "training", "registration"):
        known = set(home.glob(moments[stage]))
        with shop.started("run", *(f"--set={override}" for override in SLOW_MODEL)) as process:
            wait_until(lambda: set(home.glob(moments[stage])) - known or process.poll() is not None, pause=0.002)  # noqa: B023
            os.kill(process.pid, signal.SIGKILL)
        assert process.returncode == -signal.SIGKILL, stage
        assert answer(shop) == before, stage
        assert set(shop.table("splits")["part"]) == {"train", "valid", "test"}

    assert "champion" in recomputed(shop.run(*SLOW_MODEL))
    registry = shop.registry
    statuses = {run.info.status for run in registry.client.search_runs([registry.experiment_id])}
    assert statuses == {"FINISHED", "KILLED"}
    with open_instance(shop.project) as instance:
        assert all(run.is_finished for run in instance.get_runs())


@pytest.mark.parametrize("how", ["Ctrl-C", "Terminate in the UI"])
def test_an_interrupted_run_ends_quietly(shop, how):
    slow = ('--set=models=["bpr"]', "--set=params.bpr.epochs=100000", "--set=params.bpr.patience=0")
    with shop.started("run", *slow, stderr=subprocess.PIPE, text=True) as process:
        wait_until(lambda: list(shop.project.home.glob("checkpoints/shop/bpr.*")))
        if how == "Ctrl-C":
            os.killpg(process.pid, signal.SIGINT)
        else:
            with open_instance(shop.project) as instance:
                instance.run_coordinator.cancel_run(instance.get_runs(limit=1)[0].run_id)
        assert "Error" not in process.communicate()[1]
    assert process.returncode == 130


def test_two_runs_at_once_in_a_new_home_do_the_work_once(new_shop):
    with new_shop.started("run", stderr=subprocess.PIPE, text=True) as rival:
        done = new_shop.run()
        other = subprocess.CompletedProcess([], 0, stderr=rival.communicate()[1])
    assert rival.returncode == 0, other.stderr
    assert sorted(bool(recomputed(run)) for run in (done, other)) == [False, True]
    assert len(new_shop.table("versions")) == 3


def test_a_moved_home_serves_and_trains_where_it_now_is(shop, tmp_path):
    before, old = answer(shop), shop.path
    shop.path = old.rename(tmp_path / "moved (2)")
    assert answer(shop) == before
    assert "popularity" not in recomputed(shop.run("params.ease.regularisation=40"))
    assert shop.recommend("--user", "u1", "--model", "ease")
    assert not old.exists()


def test_one_run_mends_a_damaged_home_and_leaves_out_a_forgotten_user(shop):
    assert "Erased 1 of 1 users" in shop.kgrec("forget", "shop", "u17").stdout
    registry, store = shop.registry, Store(shop.project.tables("shop"))
    registry.set_pinned(True)
    next((store.require("splits").folder / "low_ratings.parquet").glob("*.parquet")).unlink()
    shutil.rmtree(store.require("links").folder)
    (store.root / "champion" / "current.json").write_text("")
    (registry.folder(registry.aliased("champion")).path / "bundle" / "data.npz").unlink()
    with pytest.raises(KgrecError, match="kgrec run"):
        answer(shop)

    assert {"links", "splits", "champion"} <= recomputed(shop.run())
    assert answer(shop).items
    assert "u17" not in Recommender.load("models:/shop@champion", registry.uri).users
    assert "u17" not in stored_table(shop.project, "shop", "ratings")[0].read_all()["user"].to_pylist()


def test_a_full_disk_gets_one_message_and_loses_nothing(trained_shop, tmp_path):
    disk = tmp_path / "disk"
    disk.mkdir()
    if subprocess.run(["mount", "-t", "tmpfs", "-o", "size=40m", "tmpfs", disk], capture_output=True).returncode:
        pytest.skip("mounting a small disk needs root")
    try:
        shop = trained_shop.copy(disk / "shop")
        before = answer(shop)
        for spare in (0, 500_000):
            space = os.statvfs(disk)
            (disk / "filler").write_bytes(bytes(space.f_bavail * space.f_frsize - spare))
            assert "disk is full" in shop.run("params.ease.regularisation=40", fails=True).stderr
            (disk / "filler").unlink()
            assert answer(shop) == before
        assert "ease" in recomputed(shop.run("params.ease.regularisation=40"))
    finally:
        subprocess.run(["umount", "--lazy", disk], check=True)
