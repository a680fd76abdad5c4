"""With unchanged data, a run must still notice what the registry has lost."""

import shutil

import pytest

from kgrec.assets.stages.workspace import Workspace
from kgrec.models.registry import load_bundle
from kgrec.models.testing.planted import planted_log
from tests.support.homes import empty_registry
from tests.support.stored import bring_up, stored_workspace


def remove_run(registry, version):
    """As `mlflow gc` does."""
    registry.client._tracking_client.store._hard_delete_run(version.run_id)
    shutil.rmtree(registry.artifacts / version.run_id)


LOSSES = {
    "the champion's files": lambda registry: registry.folder(registry.aliased("champion")).delete(),
    "the champion's run": lambda registry: remove_run(registry, registry.aliased("champion")),
    "its twin's run": lambda registry: remove_run(registry, registry.version("1")),
    "the champion": lambda registry: registry.client.delete_model_version("films", registry.aliases()["champion"]),
    "the registered model": lambda registry: registry.client.delete_registered_model("films"),
    "every artifact": lambda registry: shutil.rmtree(registry.artifacts),
}


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    folder = empty_registry(tmp_path_factory.mktemp("trained")).project.base
    bring_up(stored_workspace(folder, planted_log(n_users=100), 'models=["popularity"]'), "champion")
    return folder


@pytest.mark.parametrize("loss", LOSSES)
def test_what_the_registry_lost_is_rebuilt_once(trained, tmp_path, loss):
    registry = empty_registry(shutil.copytree(trained, tmp_path / "copy"), 'models=["popularity"]')
    LOSSES[loss](registry)
    assert [bring_up(Workspace(registry.project, "films"), "champion")[1] for _ in range(2)] == [True, False]
    for alias in ("champion", "popularity"):
        assert load_bundle(f"models:/films@{alias}", registry.uri).user_ids
