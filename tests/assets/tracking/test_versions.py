import shutil

import pytest

from kgrec.assets.pruning import prune_dataset
from kgrec.assets.settings.retention import RetentionSettings
from kgrec.assets.tracking.registry import EXPIRES_TAG, TWIN_TAG
from kgrec.assets.tracking.versions import all_versions, expire_versions
from kgrec.models.registry import load_bundle
from tests.support.homes import empty_registry, register


@pytest.fixture(scope="module")
def five_days(tmp_path_factory):
    """Each day has an evaluated version, with an odd number, and then a champion."""
    registry = empty_registry(tmp_path_factory.mktemp("days"))
    for day in range(5):
        twin = register(registry, data=f"day {day}")
        registry.crown(register(registry, data=f"day {day}", **{TWIN_TAG: twin}))
    return registry.project.base


@pytest.fixture
def registry(five_days, tmp_path):
    return empty_registry(shutil.copytree(five_days, tmp_path / "copy"))


def numbers(registry):
    return [int(version.version) for version in all_versions(registry)]


def test_retention_keeps_champions_recent_data_aliases_and_the_releases_versions(registry):
    assert expire_versions(registry, RetentionSettings(champions="all", retrainings="all"), []) == []
    registry.set_alias("mine", "3")
    registry.client.delete_model_version_tag("films", "1", EXPIRES_TAG)
    assert expire_versions(registry, RetentionSettings(), []) == []

    expire_versions(registry, RetentionSettings(champions=3, retrainings=1), in_use=["2"])
    assert numbers(registry) == [1, 2, 3, 6, 7, 8, 9, 10]
    assert len(list(registry.artifacts.glob("*/artifacts/model"))) == 8


def test_pruning_spares_the_files_that_any_registered_model_uses(registry, five_days):
    client = registry.client
    client.copy_model_version("models:/films/1", "production")
    client.create_model_version("production", "models:/films/2")
    client.create_model_version("production", f"runs:/{registry.version('3').run_id}/model")
    client.create_model_version("production", registry.version("4").source)

    assert prune_dataset(registry, keep=0)[0] == ["5", "6"]
    assert all(load_bundle(f"models:/production/{number}", registry.uri).user_ids for number in range(1, 5))
    assert len(list(five_days.glob(".kgrec/artifacts/films/*/artifacts/model"))) == 10

    client.delete_registered_model("production")
    assert prune_dataset(registry, keep=0)[0] == ["1", "2", "3", "4"]


def test_versions_store_once_their_code_and_the_rows_of_one_day(five_days):
    registry = empty_registry(five_days)

    def copies(name):
        return len({(registry.folder(version).path / name).stat().st_ino for version in all_versions(registry)})

    assert (copies("carried/kgrec/models/bundle.py"), copies("bundle/data.npz")) == (1, 5)


def test_damage_to_any_of_a_versions_files_is_seen(registry):
    version = registry.aliased("champion")
    registration, folder = {"version": "10", "mlflow run": version.run_id}, registry.folder(version).path
    for file in (*folder.glob("bundle/*"), folder / "MLmodel"):
        assert registry.has(registration)
        content = file.read_bytes()
        file.unlink()
        assert not registry.has(registration)
        if file.parent != folder:
            file.write_bytes(content[:-30])
            assert not registry.has(registration)
        file.write_bytes(content)
    (model := folder / "bundle" / "model.npz").write_bytes(model.read_bytes().replace(b"<f4", b">f4"))
    assert not registry.is_whole(version)

    registry.crown(register(registry))
    assert registry.aliases()["previous"] == "8"


def test_runs_that_mlflow_gc_removed_count_as_gone_and_can_be_pruned(registry):
    for number in ("1", "10"):
        run_id = registry.version(number).run_id
        registry.client.delete_run(run_id)
        registry.client._tracking_client.store._hard_delete_run(run_id)
        shutil.rmtree(registry.artifacts / run_id)
        assert not registry.has({"version": number, "mlflow run": run_id})
    assert "1" in prune_dataset(registry, keep=0)[0]
