"""Starting Spark while a run still imports its libraries. This module must import none of the slow ones."""

from contextlib import suppress

from kgrec.assets.ingestion.sources import is_local, source_files
from kgrec.assets.project import Project
from kgrec.assets.spark import start_spark_early
from kgrec.assets.storage.digests import noted_digest
from kgrec.assets.storage.store import Store
from kgrec.models.errors import KgrecError


def give_spark_a_head_start(project: Project, dataset: str) -> None:
    """Only where local files are new to the home folder, since a run on known ones may never need it."""
    sources = project.dataset(dataset).sources
    if project.settings.spark.master or not all(map(is_local, sources)):
        return
    with suppress(KgrecError, OSError):  # The run reports it.
        paths = [file.path for source in sources for file in source_files(source, project.base, project.home)]
        is_known = all(noted_digest(path, project.home / "digests") for path in paths)
        if not (is_known and Store(project.tables(dataset)).was_published("splits")):
            start_spark_early(project.settings.spark, sum(path.stat().st_size for path in paths))
