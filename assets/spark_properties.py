"""The Spark properties that suit a run's settings and size."""

import re

from kgrec.assets.spark_settings import SparkSettings
from kgrec.models.system.limits import usable_cores, usable_memory

MB = 2**20
SMALL_INPUT = 24 * MB
"""Under this, a small heap will do."""
SHORT_WORK, ONE_TASK = 64 * MB, 2 * MB
"""Under the first, optimising the JVM's code costs more than it saves. Under the second, so does dividing the work."""
INPUT_PER_PARTITION = 16 * MB
HEAP_PER_TASK = 384 * MB
LEAST_HEAP = 512 * MB
"""Spark refuses to start with much less."""

COMMON = {
    "spark.app.name": "kgrec",
    "spark.ui.enabled": "false",
    "spark.ui.showConsoleProgress": "false",
    "spark.sql.session.timeZone": "UTC",
    # Tables hold their Parquet parts alone, with no checksum or marker files.
    "spark.hadoop.fs.file.impl": "org.apache.hadoop.fs.RawLocalFileSystem",
    "spark.hadoop.mapreduce.fileoutputcommitter.marksuccessfuljobs": "false",
    # Spark runs one task a core, so a task's libraries must not start a thread a core too.
    "spark.executorEnv.OPENBLAS_NUM_THREADS": "1",
}
LOOPBACK = {"spark.driver.host": "127.0.0.1", "spark.driver.bindAddress": "127.0.0.1"}
QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -Xms512m"


def spark_properties(settings: SparkSettings, input_bytes: int) -> dict[str, str]:
    master = settings.master or f"local[{usable_cores()}]"
    on_this_machine = re.match(r"local|spark://(127\.0\.0\.1|localhost):", master)
    if settings.master is None and input_bytes < SHORT_WORK:
        partitions = 1 if input_bytes < ONE_TASK else usable_cores()
        tuning = {"spark.driver.extraJavaOptions": QUICK_JVM, "spark.sql.shuffle.partitions": str(partitions)}
    else:
        least = 2 * usable_cores() if on_this_machine else 200
        tuning = {
            "spark.driver.extraJavaOptions": "-XX:+UseParallelGC",
            "spark.sql.shuffle.partitions": str(max(least, input_bytes // INPUT_PER_PARTITION)),
        }
    memory = settings.memory or _heap(input_bytes)
    return {
        "spark.master": master,
        "spark.driver.memory": memory,
        "spark.executor.memory": memory,
        **COMMON,
        **(LOOPBACK if on_this_machine else {}),
        **tuning,
        **{key: str(value).lower() if isinstance(value, bool) else str(value) for key, value in settings.conf.items()},
    }


def _heap(input_bytes: int) -> str:
    """Spark spills what does not fit, so the heap need only hold the running tasks."""
    tasks = min(usable_cores(), input_bytes // INPUT_PER_PARTITION)
    wanted = 2048 * MB if input_bytes < SMALL_INPUT else max(3072 * MB, tasks * HEAP_PER_TASK)
    return f"{max(LEAST_HEAP, min(wanted, usable_memory() // 2)) // MB}m"
