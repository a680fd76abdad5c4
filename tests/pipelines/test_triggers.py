import time

import dagster as dg
import pytest

from kgrec.assets.orchestration.resource import fail_abandoned_runs, process_tag
from kgrec.models.errors import KgrecError
from kgrec.pipelines.failures import failure_messages
from kgrec.pipelines.instance import open_instance
from kgrec.pipelines.jobs import project_definitions
from kgrec.pipelines.triggers import DATASET_TAG, TRIGGER_TAG, failure_sensor


def test_the_sensor_waits_until_a_file_has_stopped_changing(new_shop):
    new_shop.set("watch = true\nsettle_seconds = 0.01")
    sensor = project_definitions(new_shop.project).resolve_sensor_def("retrain_shop_on_change")
    context = dg.build_sensor_context()

    def look(after_writing):
        if after_writing:
            with (new_shop.path / "ratings.csv").open("a") as ratings:
                ratings.write("u1,007001,5,1700000001\n")
        time.sleep(0.02)
        return getattr(sensor(context), "run_key", None)

    keys = [look(writes) for writes in (True, True, False, False, True, False)]
    assert [key is not None for key in keys] == [False, False, True, True, False, True]
    assert keys[2] == keys[3] != keys[5]


def test_a_schedule_keeps_its_time_zone_and_a_bad_one_names_its_key(new_shop):
    new_shop.set('schedule = "0 3 * * *"\ntimezone = "Europe/Paris"')
    schedule = project_definitions(new_shop.project).resolve_schedule_def("retrain_shop_on_schedule")
    assert (schedule.cron_schedule, schedule.execution_timezone) == ("0 3 * * *", "Europe/Paris")
    config = new_shop.project.config
    config.write_text(config.read_text().replace("0 3 * * *", "nightly"))
    with pytest.raises(KgrecError, match=r"datasets\.shop\.schedule: 'nightly' is not a cron"):
        project_definitions(new_shop.project)


def test_launchpad_overrides_may_need_an_embedding_that_the_graph_lacks(shop):
    shop.set("[datasets.shop.params.transe-cf]\ndim = 8")
    config = shop.project.config
    config.write_text(config.read_text().replace('"popularity", "ease"', '"transe-cf"'))
    job = project_definitions(shop.project).resolve_job_def("retrain_shop")
    launchpad = {"config": str(config), "overrides": ["params.transe-cf.dim=12"]}
    with open_instance(shop.project) as instance:
        job.execute_in_process({"resources": {"project": {"config": launchpad}}}, instance)
    assert '"dim":12' in shop.registry.aliased("transe-cf").tags["kgrec.settings"]


def test_dagsters_telemetry_stays_off_in_a_path_with_brackets(new_shop, tmp_path):
    with open_instance(new_shop.copy(tmp_path / "shop [1]").project) as instance:
        assert not instance.telemetry_enabled
        assert not dg.DagsterInstance.from_config(instance.root_directory).telemetry_enabled


def test_one_asset_alone_refuses_inputs_made_with_other_settings(shop):
    assert "splits is missing, or was made with other settings" in materialise_alone(shop, "champion", "split.seed=1")


def test_one_asset_alone_cannot_get_past_a_blocking_check_and_the_hook_hears_of_the_refusal(shop):
    heard, champion = shop.hook(), shop.registry.aliased("champion")
    shop.registry.client.set_model_version_tag("shop", champion.version, "kgrec.health", '{"link rate": 0.9}')
    assert "the link rate fell" in materialise_alone(shop, "health", "promotion.max_fall=0.2")
    assert "Training is blocked" in materialise_alone(shop, "ease", "promotion.max_fall=0.2")
    with open_instance(shop.project) as instance:
        for _ in range(3):
            failure_sensor(shop.project)(dg.build_sensor_context(instance))
    assert [call[:24] for call in heard()] == ["shop Training is blocked"]


def test_each_failure_is_heard_once_though_the_hook_hangs(new_shop, monkeypatch):
    monkeypatch.setattr("kgrec.pipelines.failures.HOOK_SECONDS", 3)
    heard, job = new_shop.hook("time.sleep(60)"), project_definitions(new_shop.project).resolve_job_def("retrain_shop")
    sensor, tags = failure_sensor(new_shop.project), {DATASET_TAG: "shop", TRIGGER_TAG: "schedule"}
    with open_instance(new_shop.project) as instance:
        for cause in ("first", "second"):
            run = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=tags)
            instance.report_run_failed(run, cause)
        for calls in (1, 2):
            with pytest.raises(dg.Failure, match="timed out"):
                sensor(dg.build_sensor_context(instance))
            assert len(heard()) == calls
        sensor(dg.build_sensor_context(instance))
    assert heard() == ["shop first", "shop second"]


def materialise_alone(shop, asset, *overrides):
    job = project_definitions(shop.project).resolve_job_def("retrain_shop")
    config = {"resources": {"project": {"config": {"config": str(shop.project.config), "overrides": list(overrides)}}}}
    with open_instance(shop.project) as instance:
        selection = [dg.AssetKey(["shop", asset])]
        result = job.execute_in_process(config, instance, raise_on_error=False, asset_selection=selection)
        return " ".join(failure_messages(instance, result.run_id))


def test_a_killed_run_is_failed_but_not_its_re_execution(new_shop):
    job = project_definitions(new_shop.project).resolve_job_def("retrain_shop")
    with open_instance(new_shop.project) as instance:
        killed = instance.create_run_for_job(job, status=dg.DagsterRunStatus.CANCELING)
        dead = {key: f"{name}0" for key, name in process_tag(killed.run_id).items()}  # Another start time.
        instance.add_run_tags(killed.run_id, dead)
        again = instance.create_run_for_job(job, status=dg.DagsterRunStatus.STARTED, tags=dead)
        fail_abandoned_runs(instance)
        assert [instance.get_run_by_id(run.run_id).is_finished for run in (killed, again)] == [True, False]
