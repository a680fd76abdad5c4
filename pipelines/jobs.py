"""A project's Dagster definitions: assets, a retraining job per dataset, and what triggers it."""

from collections.abc import Sequence
from typing import Any

import dagster as dg

from kgrec.assets.orchestration.factory import dataset_assets
from kgrec.assets.orchestration.resource import ProjectResource
from kgrec.assets.plan.graph import plan_stages, routine_stages
from kgrec.assets.project import Project
from kgrec.assets.stages.workspace import Workspace
from kgrec.pipelines.triggers import DATASET_TAG, close_killed_runs, failure_sensor, retraining_schedule, source_sensor


def retraining_job(dataset: str, stages: Sequence[str]) -> Any:
    return dg.define_asset_job(
        f"retrain_{dataset.replace('-', '_')}",
        dg.AssetSelection.assets(*(dg.AssetKey([dataset, stage]) for stage in stages)),
        description=f"Brings {dataset} up to date, from its files to its champion.",
        run_tags={DATASET_TAG: dataset},
    )


def project_definitions(project: Project) -> dg.Definitions:
    assets, jobs, schedules, sensors = [], [], [], [failure_sensor(project), close_killed_runs]
    for dataset, settings in project.settings.datasets.items():
        plan = plan_stages(Workspace(project, dataset))
        job = retraining_job(dataset, routine_stages(plan))
        assets += dataset_assets(dataset, plan)
        jobs.append(job)
        sensors.append(source_sensor(project, dataset, job.name))
        if settings.schedule:
            schedules.append(retraining_schedule(project, dataset, job.name))
    return definitions(project, assets, jobs=jobs, schedules=schedules, sensors=sensors)


def definitions(
    project: Project, assets: Sequence[dg.AssetsDefinition], overrides: Sequence[str] = (), **more: Any
) -> dg.Definitions:
    """Steps run in one process, where they share one Spark session and the data in memory."""
    resource = ProjectResource(config=str(project.config), overrides=list(overrides))
    return dg.Definitions(assets=assets, resources={"project": resource}, executor=dg.in_process_executor, **more)
