import html
import json
import subprocess
import sys
import tarfile
import threading
from dataclasses import replace
from urllib.parse import quote

import dagster as dg
import numpy as np
import pytest

from kgrec.assets.erasure.forgetting import forget
from kgrec.assets.erasure.forgotten import Forgotten
from kgrec.assets.events.log import EventLog, Posted
from kgrec.assets.locking import home_lock
from kgrec.assets.plan.sources import source_stages
from kgrec.assets.stages.stage import materialise
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.tables import read_table
from kgrec.assets.tracking.versions import all_versions
from kgrec.assets.views import stored_table
from kgrec.models import Recommender
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.errors import KgrecError
from kgrec.models.registry.versions import REVISION_TAG
from kgrec.models.serving.events import Event
from kgrec.models.testing.planted import planted_log
from kgrec.pipelines.instance import open_instance
from tests.support.homes import PERSON, empty_registry, holding, register
from tests.support.manual import ROOT
from tests.support.projects import Folder
from tests.support.servers import wait_until
from tests.support.stored import bring_up, stored_workspace

MARK = "7741@example"
QUOTING = "Rejected 1 of 900 lines as malformed, such as ratings.csv, line 7 (no date): " + repr(f"i001\t{PERSON}\tx")


def write_ratings(folder, users, more=""):
    rows = "".join(f"{user},i{item:03},2024-01-0{item + 1},\n" for user in users for item in range(3))
    (folder / "ratings.csv").write_text(f"user,item,time,session\n{rows}{more}")


def read_ratings(registry):
    workspace = Workspace(registry.project, registry.name)
    output, _ = materialise(next(source_stages(workspace)), workspace.store)
    return read_table(output.folder, "ratings").to_pandas(), output.summary


def record_as_the_release_did(project):
    """Its previews held user ids, and its warnings quoted rejected lines."""

    @dg.asset(check_specs=[dg.AssetCheckSpec("no_warnings", asset="ratings")])
    def ratings():
        rows = [dg.TableRecord({"user": user, "item": "i001"}) for user in (PERSON, "someone else")]
        check = dg.AssetCheckResult(passed=False, description=QUOTING, severity=dg.AssetCheckSeverity.WARN)
        return dg.MaterializeResult(metadata={"preview": dg.MetadataValue.table(rows)}, check_results=[check])

    with open_instance(project) as instance:
        dg.materialize([ratings], instance=instance)


def test_no_byte_of_the_home_names_a_forgotten_user_then_or_after_the_next_run(tmp_path):
    dataset = planted_log(n_users=100)
    number = int(dataset.holdout(3).numbers[0])
    users = [PERSON if place == number else user for place, user in enumerate(dataset.users.ids)]
    for title in ("Earlier {}", "Film {}"):
        named = replace(dataset, users=Vocabulary(users))
        workspace = stored_workspace(tmp_path, named, 'models=["popularity"]', "promotion.max_fall=1", title=title)
        bring_up(workspace, "champion")
    registry, store, home = workspace.registry, workspace.store, workspace.project.home
    visits = f"{PERSON},i009,2024-01-05,own\n,i010,2024-01-05,own\n{PERSON},i1,2024-01-05,kiosk\n"
    write_ratings(tmp_path, users, f"{visits}u001,i2,2024-01-05,kiosk\n,i3,2024-01-05,kiosk\n{PERSON},i001,never,\n")
    EventLog(workspace.project, "films").add([Posted(PERSON, Event("i050", "view")), Posted("u001", Event("i051"))])
    read_ratings(registry)
    registry.set_pinned(True)
    registry.client.copy_model_version("models:/films/1", "production")
    registry.client.delete_model_version("films", register(registry))
    record_as_the_release_did(workspace.project)
    with registry.tracked("report", {}, {}) as run:
        registry.client.log_text(run.run_id, f'<p class="warning">{html.escape(QUOTING)}</p>', "report.html")
    for name in ("logs/serve.log", "checkpoints/films/bpr.1", "trials/films/a", "downloads/copies/a/rows.csv"):
        (home / name).parent.mkdir(parents=True, exist_ok=True)
        (home / name).write_text(f"started\nGET /recommend?user={quote(PERSON)}\nuser {PERSON}\nstopped\n")
    places = {path.relative_to(home).parts[0] for path in holding(home, MARK)}
    assert places == {"artifacts", "tables", "events", "dagster", "logs", "checkpoints", "trials", "downloads"}
    other, assets = users[number - 1], store.assets()
    before = Recommender.load("models:/films@champion", registry.uri).recommend(other)

    assert PERSON in forget(registry, [PERSON]).users

    assert holding(home, MARK) == holding(home, quote(MARK)) == []
    assert (home / "logs/serve.log").read_text().split() == ["started", "[erased]", "[erased]", "stopped"]
    assert store.assets() == assets and all(store.require(asset).is_whole(read=True) for asset in assets)
    assert all(registry.is_whole(each) and REVISION_TAG in each.tags for each in all_versions(registry))
    assert REVISION_TAG in registry.client.get_model_version("production", "1").tags
    champion = Recommender.load("models:/films@champion", registry.uri)
    assert champion.recommend(PERSON).items == champion.recommend("nobody").items
    assert champion.recommend(other) == before
    assert champion.bundle.history.sizes[champion.bundle.users.ids.index(None)] == 0
    with open_instance(workspace.project) as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey("ratings"))
    assert [row.data["user"] for row in event.asset_materialization.metadata["preview"].records] == ["someone else"]

    rows, summary = read_ratings(registry)
    assert summary.dropped["forgotten user"] == 6
    assert {"i009", "i010", "i050"}.isdisjoint(rows["item"]) and {"i2", "i3", "i051"} <= set(rows["item"])
    assert holding(home, MARK) == []


def test_the_releases_versions_forget_and_still_load_with_the_code_that_they_carry(tmp_path):
    with tarfile.open(ROOT / "tests" / "fixtures" / "home-0.1.0.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    home, answers = Folder(tmp_path, "demo"), json.loads((tmp_path / "answers.json").read_text())
    registry = home.registry
    assert forget(registry, ["u17"]).n_versions == 16

    assert holding(tmp_path / ".kgrec", '"u17"') == holding(tmp_path / ".kgrec" / "tables", "'u17'") == []
    assert "u1" in stored_table(home.project, "demo", "splits")[0].read_all()["user"].to_pylist()
    for alias, expected in answers.items():
        version = Recommender.load(f"models:/demo@{alias}", registry.uri)
        assert [place.item for place in version.recommend("u1").items] == [item for item, _ in expected["u1"]]
        assert version.recommend("u17").items == version.recommend("nobody").items
        if alias in ("bpr", "cke", "kgcn", "kgnn-ls", "lightgcn", "kgat"):
            state, row = version.bundle.model.state(), version.bundle.users.ids.index(None)
            vectors = state.get("network.users.weight", state.get("network.nodes.weight"))[-60:]
            for table in (vectors, state["network.fold_in.offsets"]):
                assert np.flatnonzero(~table.any(1)).tolist() == [row]

    script = """if True:
        import sys, pathlib
        sys.meta_path[:] = [finder for finder in sys.meta_path if "editable" not in repr(finder).lower()]
        sys.path_hooks[:] = [hook for hook in sys.path_hooks if "editable" not in repr(hook).lower()]
        sys.path.insert(0, "carried")
        from kgrec.models import bundle, recommender
        assert bundle.FORMAT_VERSION == 1
        model = recommender.Recommender.load("bundle")
        print(model.recommend("u17").basis, *(place.item for place in model.recommend("u1").items))
    """
    folder = registry.folder(registry.aliased("ease")).path
    said = subprocess.run([sys.executable, "-c", script], cwd=folder, capture_output=True, text=True)
    assert said.stdout.split() == ["popularity", *(item for item, _ in answers["ease"]["u1"])], said.stderr


@pytest.fixture
def registry(tmp_path):
    registry = empty_registry(tmp_path)
    registry.crown(register(registry))
    return registry


def is_served(registry, user, number="1"):
    return user in registry.bundle(registry.version(number)).users


def test_serving_forgets_at_once_while_a_run_holds_the_home(registry):
    forgetting = threading.Thread(target=forget, args=(registry, [PERSON]))
    with home_lock(registry.project.home):
        forgetting.start()
        wait_until(lambda: REVISION_TAG in registry.version("1").tags)
        assert not is_served(registry, PERSON) and PERSON in Forgotten(registry.project, "films")
        register(registry)
    forgetting.join()
    assert holding(registry.project.home, MARK) == []


def test_the_next_run_finishes_a_forgetting_that_was_cut_short_and_never_runs_without_the_list(registry, tmp_path):
    (registry.folder(registry.version(register(registry, data="day 2"))).path / "bundle" / "data.npz").unlink()
    forgotten = Forgotten(registry.project, "films")
    forgotten.add([PERSON])
    write_ratings(tmp_path, ["u001", PERSON])
    read_ratings(registry)
    assert holding(registry.project.home, MARK) == [] and not forgotten.is_pending

    for damage in (lambda: forgotten.path.write_text(""), forgotten.path.unlink):
        damage()
        with pytest.raises(KgrecError, match="list of forgotten users"):
            read_ratings(registry)


def test_a_user_deleted_from_the_source_goes_from_pinned_and_old_versions_but_a_truncation_takes_nobody(
    registry, tmp_path
):
    register(registry, "ease", data="day 0")
    registry.set_pinned(True)
    users = registry.bundle(registry.version("1")).user_ids
    EventLog(registry.project, "films").add([Posted(PERSON, Event("i050")), Posted("only posts", Event("i051"))])
    for present in (users, users[: len(users) * 3 // 4], users):
        write_ratings(tmp_path, present)
        read_ratings(registry)
        assert registry.bundle(registry.version("1")).user_ids == users

    write_ratings(tmp_path, [user for user in users if user != PERSON])
    assert "only posts" in set(read_ratings(registry)[0]["user"])
    assert holding(registry.project.home, MARK) == []

    write_ratings(tmp_path, users)
    assert PERSON in set(read_ratings(registry)[0]["user"])
