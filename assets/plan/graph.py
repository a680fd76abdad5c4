"""A dataset's whole graph of stages."""

from collections import Counter
from collections.abc import Iterable

from kgrec.assets.plan.analysis import analysis_stages
from kgrec.assets.plan.modelling import modelling_stages
from kgrec.assets.plan.preparation import preparation_stages
from kgrec.assets.plan.promotion import promotion_stages
from kgrec.assets.plan.sources import source_stages
from kgrec.assets.reporting.finished_studies import STUDY_PREFIX
from kgrec.assets.stages.stage import Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.errors import KgrecError, unknown_name

Plan = dict[str, Stage]
"""Stages by name, each after those that it needs."""


def plan_stages(workspace: Workspace) -> Plan:
    makers = (source_stages, preparation_stages, modelling_stages, promotion_stages, analysis_stages)
    stages = [stage for make in makers for stage in make(workspace)]
    for name, count in Counter(stage.name for stage in stages).items():
        if count > 1:
            raise KgrecError(f"A model cannot be called '{name}', as an asset of kgrec is. Give it another `name`.")
    return {stage.name: stage for stage in stages}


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
