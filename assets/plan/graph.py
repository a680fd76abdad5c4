"""A dataset's whole graph of stages."""

from collections.abc import Iterable

from kgrec.assets.plan.analysis import analysis_stages
from kgrec.assets.plan.modelling import modelling_stages
from kgrec.assets.plan.preparation import preparation_stages
from kgrec.assets.plan.sources import source_stages
from kgrec.assets.reporting.finished_studies import STUDY_PREFIX
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.errors import KgrecError, unknown_name

Plan = dict[str, Stage]
"""Stages by name, each after those that it needs."""


def plan_stages(workspace: Workspace) -> Plan:
    makers = (source_stages, preparation_stages, modelling_stages, analysis_stages)
    return {stage.name: stage for make in makers for stage in make(workspace)}


def routine_stages(plan: Plan) -> list[str]:
    """What a plain run and a schedule materialise: all but the studies."""
    return [name for name in plan if not name.startswith(STUDY_PREFIX)]


def stages_until(plan: Plan, targets: Iterable[str]) -> list[str]:
    """The targets and all that they need, in order. "embeddings" stands for every embedding."""
    wanted: set[str] = set()
    for target in targets:
        named = {name for name in plan if target in (name, "embeddings" if name.startswith("embeddings-") else None)}
        if not named:
            raise KgrecError(unknown_name("asset", target, plan))
        wanted |= named
    for name in reversed(plan):
        if name in wanted:
            wanted.update(plan[name].needs)
    return [name for name in plan if name in wanted]
