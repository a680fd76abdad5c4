"""What workspace.yaml loads. The environment variable KGREC_CONFIG names the kgrec.toml."""

import os
from pathlib import Path

import dagster as dg

from kgrec.assets.orchestration.source_files import source_definitions
from kgrec.assets.project import load_project
from kgrec.pipelines.config import find_config
from kgrec.pipelines.jobs import project_definitions


@dg.definitions
def defs() -> dg.Definitions:
    named = os.environ.get("KGREC_CONFIG")
    project = load_project(find_config(Path(named) if named else None))
    return dg.Definitions.merge(project_definitions(project), source_definitions(project))
