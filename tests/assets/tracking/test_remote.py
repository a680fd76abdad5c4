"""MLflow's own server, in this process, behind a door that the tests can shut."""

import threading
import traceback

import pytest
from mlflow.server import app, constants, handlers
from werkzeug import Response
from werkzeug.serving import make_server

from kgrec.assets.erasure.forgetting import forget
from kgrec.assets.pruning import prune_dataset
from kgrec.models import Recommender
from kgrec.models.errors import KgrecError
from kgrec.models.registry import load_bundle
from kgrec.models.registry.versions import REVISION_TAG
from tests.support.homes import PERSON, empty_registry, empty_store, holding, register
from tests.support.servers import free_port

PASSWORD = "hunter2-secret"


class Server:
    def __init__(self, folder):
        self.folder, self.port, self.refusals = folder, free_port(), {}
        self.uri = f"http://ada:{PASSWORD}@127.0.0.1:{self.port}"

    def __call__(self, environ, start_response):
        status = next((status for path, status in self.refusals.items() if path in environ["PATH_INFO"]), None)
        return (Response("no", status) if status else app)(environ, start_response)

    def start(self):
        self.running = make_server("127.0.0.1", self.port, self)
        threading.Thread(target=self.running.serve_forever, args=[0.01], daemon=True).start()

    def stop(self):
        self.running.shutdown()
        self.running.server_close()


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("server"))
    (server.folder / "mlflow.db").write_bytes(empty_store())
    store = f"sqlite:///{server.folder}/mlflow.db"
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv(constants.BACKEND_STORE_URI_ENV_VAR, store)
        patch.setenv(constants.ARTIFACT_ROOT_ENV_VAR, "mlflow-artifacts:/")
        patch.setenv(constants.ARTIFACTS_DESTINATION_ENV_VAR, str(server.folder / "artifacts"))
        patch.setenv(constants.SERVE_ARTIFACTS_ENV_VAR, "true")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        handlers.initialize_backend_stores(store, store, "mlflow-artifacts:/")
        server.start()
        yield server
        server.stop()


@pytest.fixture(scope="module")
def registry(server, tmp_path_factory):
    registry = empty_registry(tmp_path_factory.mktemp("project"), f'tracking_uri="{server.uri}"')
    register(registry)
    registry.crown(register(registry))
    return registry


@pytest.mark.parametrize("path", ["/api/", "/mlflow-artifacts/"])
@pytest.mark.parametrize(("status", "words"), [(401, "MLFLOW_TRACKING_TOKEN"), (403, "rights"), (503, "unavailable")])
def test_a_refusal_gets_a_clear_message_with_no_password(server, registry, monkeypatch, path, status, words):
    monkeypatch.setattr(server, "refusals", {path: status})
    with pytest.raises(KgrecError, match=words) as raised:
        load_bundle("models:/films@champion", server.uri)
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))
    assert raised.value.__context__ is None


def test_a_fit_waits_for_a_restart_but_a_command_does_not_wait_to_start(server, registry, monkeypatch):
    pauses = []

    def pause(seconds):
        pauses.append(seconds)
        if sum(pauses) == 60:
            server.start()

    with registry.tracked("fit", {}, {}) as run:
        server.stop()
        with pytest.raises(KgrecError, match=f"server at http://127.0.0.1:{server.port} does not answer"):
            empty_registry(registry.project.base, f'tracking_uri="{server.uri}"').aliases()
        monkeypatch.setattr("kgrec.models.registry.remote.sleep", pause)
        run.log_epoch(1, {"loss": 0.5})
    assert sum(pauses) == 60
    assert registry.client.get_run(run.run_id).data.metrics == {"loss": 0.5}


def test_versions_on_a_server_forget_and_are_pruned(server, registry):
    registry.client.copy_model_version("models:/films/2", "production")
    assert len(holding(server.folder, PERSON)) == 2
    assert forget(registry, [PERSON]).n_versions == 3
    assert holding(server.folder, PERSON) == []
    assert REVISION_TAG in registry.client.get_model_version("production", "1").tags
    assert Recommender.load("models:/production/1", server.uri).recommend(PERSON).basis == "popularity"

    assert prune_dataset(registry, keep=0)[0] == ["1"]
    assert len(list(server.folder.rglob("names.json"))) == 1
    for number in ("2", register(registry)):
        version = registry.version(number)
        assert registry.is_whole(version)
        next(server.folder.rglob(f"{version.run_id}/**/model.npz")).unlink()
        assert not registry.is_whole(version)
