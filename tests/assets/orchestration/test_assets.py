"""What Dagster stores about a step, in a real instance. Reading ratings needs no Spark."""

import sys
from dataclasses import replace

import dagster as dg
import pytest
from hypothesis import given
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from kgrec.assets.orchestration.factory import as_code, dataset_assets
from kgrec.assets.orchestration.resource import ProjectResource, RunPlans, show_stacks
from kgrec.assets.orchestration.source_files import file_changes
from kgrec.assets.project import load_project
from kgrec.assets.tracking.pages import mlflow_address, remember_address
from kgrec.assets.tracking.registry import Registry

RATINGS = "user,item,rating,session\n" + "".join(f"alice{n},i{n},5,visit{n}\n" for n in range(30)) + "alice0,i1,x,v\n"
KEY = dg.AssetKey(["shop", "ratings"])


@pytest.fixture
def config(tmp_path):
    (tmp_path / "ratings.csv").write_text(RATINGS)
    (tmp_path / "kgrec.toml").write_text('[datasets.shop]\nratings = { path = "ratings.csv" }\n')
    return tmp_path / "kgrec.toml"


@pytest.fixture
def instance():
    with dg.DagsterInstance.ephemeral() as instance:
        yield instance


def materialise(config, instance, *overrides, plans=None, stages=("ratings",)):
    declared = (plans or RunPlans(config, [])).of("shop")[1]
    assets = dataset_assets("shop", {name: declared[name] for name in stages})
    resources = {"project": plans or ProjectResource(config=str(config), overrides=list(overrides))}
    return dg.materialize(assets, instance=instance, resources=resources, raise_on_error=False)


def last(instance):
    return instance.get_latest_materialization_event(KEY).asset_materialization


def test_a_step_logs_its_remarks_and_dagster_learns_no_user(config, instance):
    logs = instance.all_logs(materialise(config, instance).run_id)
    assert any(entry.user_message.startswith("Rejected 1 of 31 lines") for entry in logs)
    assert last(instance).metadata["preview"].records[0].data["item"] == "i0"
    assert "alice" not in repr(logs) and "visit" not in repr(logs)


def test_an_up_to_date_step_is_observed_and_checked_and_its_children_run(config, instance):
    first = materialise(config, instance)
    second = materialise(config, instance, stages=["ratings", "catalogue"])
    assert [event.asset_key.path[1] for event in second.get_asset_materialization_events()] == ["catalogue"]
    assert instance.get_latest_materialization_event(KEY).run_id == first.run_id
    (observation,) = instance.fetch_observations(KEY, limit=9).records
    assert observation.asset_observation.description.startswith("Up to date. Last computed 20")
    assert [each.passed for each in second.get_asset_check_evaluations()] == [False, True]
    # The UI would show it as failed with this run, were the run to fail.
    assert not instance.get_latest_planned_materialization_info(KEY).run_id


def test_a_file_saved_unchanged_is_in_sync_again_and_claims_no_time(config, instance):
    materialise(config, instance)
    before = last(instance)
    config.with_name("ratings.csv").write_text(RATINGS)
    materialise(config, instance)
    assert last(instance).tags != before.tags and last(instance).metadata["status"].value.startswith("Up to date")
    assert "seconds" in before.metadata and "seconds" not in last(instance).metadata


def test_an_override_or_a_changed_file_leaves_a_trace_that_dagster_compares(config, instance):
    materialise(config, instance)
    before = last(instance).tags
    assert not list(file_changes(load_project(config), instance))

    config.with_name("ratings.csv").write_text(RATINGS + "bob,i1,4,v\n")
    assert len(list(file_changes(load_project(config), instance))) == 1
    materialise(config, instance, "ratings.max_reject_share=0.5")
    for tag in ("dagster/code_version", "dagster/input_data_version/shop/ratings-files"):
        assert last(instance).tags[tag] != before[tag]


def test_a_typo_in_the_launchpad_gives_one_message_and_no_stack(config, instance):
    (failure,) = materialise(config, instance, "sed=1").get_step_failure_events()
    error = failure.step_failure_data.error
    assert "The override 'sed=1'" in error.message and not error.stack
    assert not hasattr(sys, "tracebacklimit")


def test_a_blocked_step_fails_with_the_cause(config, instance):
    plans = RunPlans(config, [])
    plan = plans.of("shop")[1]
    plan["ratings"] = replace(plan["ratings"], guards={"holds": lambda output: "Half of *the* rows\x1b are gone."})
    result = materialise(config, instance, plans=plans)
    show_stacks()
    (failure,) = result.get_step_failure_events()
    assert failure.step_failure_data.user_failure_data.description == "Half of *the* rows\\x1b are gone."
    (check,) = [each for each in result.get_asset_check_evaluations() if each.check_name == "holds"]
    assert not check.passed and check.description == "` Half of *the* rows\\x1b are gone. `"


@given(st.text(st.sampled_from(list("a `*![]()<>#\\\n")), min_size=1).filter(str.strip))
def test_a_description_is_one_code_span(text):
    _, inline, _ = MarkdownIt().parse(as_code(text))
    assert [(child.type, child.content) for child in inline.children] == [("code_inline", " ".join(text.split()))]


def test_links_to_mlflow_follow_the_ui_and_hold_no_password(config):
    local = Registry(load_project(config), "shop")
    local.project.home.mkdir()
    assert mlflow_address(local) == "http://127.0.0.1:5000"
    remember_address(local, "http://127.0.0.1:5050")
    assert mlflow_address(local) == "http://127.0.0.1:5050"
    remote = Registry(load_project(config, ["tracking_uri=http://me:secret@127.0.0.1:9/mlflow/"]), "shop")
    assert mlflow_address(remote) == "http://127.0.0.1:9/mlflow"
