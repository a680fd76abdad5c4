"""The Spark session, started on first use, and its way to the stored tables."""

import atexit
import os
import re
import subprocess
import sys
import threading
import time
import warnings
import zipfile
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import psutil
from py4j.protocol import Py4JError
from pyspark import SparkConf, SparkContext
from pyspark.errors import PySparkException
from pyspark.java_gateway import launch_gateway
from pyspark.sql import DataFrame, SparkSession
from pyspark.sql.pandas.types import from_arrow_schema

import kgrec.assets
import kgrec.models
from kgrec.assets.java import require_java
from kgrec.assets.spark_properties import spark_properties
from kgrec.assets.spark_settings import SparkSettings
from kgrec.assets.tables import SCHEMAS, table_path
from kgrec.models.errors import KgrecError
from kgrec.models.system.scratch import scratch_folder

LOCAL_MODE = SparkSettings()
EXECUTOR_PATIENCE = 180
WARM_UP = "SELECT string(id % 2) AS key, count(*), max(struct(id)) FROM range(4) GROUP BY key"

_session: SparkSession | None = None
_clean_up = ExitStack()
_changing: threading.Thread | None = None
"""The thread that is starting or stopping the session, while the run does other work."""


def spark_session(settings: SparkSettings = LOCAL_MODE, input_bytes: int = 0) -> SparkSession:
    """The running session, or a new one sized for raw files of `input_bytes`."""
    _settle()
    _quieten()
    return _session or _open(settings, input_bytes)


def start_spark_early(settings: SparkSettings, input_bytes: int) -> None:
    """Return at once. If the start fails, `spark_session` tries again and says why."""

    def start() -> None:
        with suppress(Exception):
            warming = threading.Thread(target=_warm_up, args=[_open(settings, input_bytes)], daemon=True)
            warming.start()
            _clean_up.callback(warming.join)

    _settle()
    _quieten()
    if _session is None:
        _in_background(start)


@atexit.register
def stop_spark(blocking: bool = True) -> None:
    """End the session and its JVM, which gives their memory back. A later session starts a new JVM."""
    _settle()
    if blocking:
        _close()
    else:
        _in_background(_close)


def together(*jobs: Callable[[], Any]) -> list[Any]:
    """The results of Spark jobs that run at once. On small data each is one task, which leaves cores idle."""
    pool = ThreadPoolExecutor(len(jobs))
    futures = [pool.submit(job) for job in jobs]
    pool.shutdown(wait=False)
    wait(futures)  # So that none is still writing when another's failure removes the folder.
    return [future.result() for future in futures]


def read_frame(spark: SparkSession, folder: Path, name: str) -> DataFrame:
    # Spark treats every path that it reads as a glob.
    literal = re.sub(r"([\\*?\[\]{}])", r"\\\1", str(table_path(folder, name).absolute()))
    return spark.read.schema(from_arrow_schema(SCHEMAS[name])).parquet(f"file://{literal}")


def write_frame(frame: DataFrame, folder: Path, name: str) -> None:
    columns = [frame[field.name].cast(field.dataType) for field in from_arrow_schema(SCHEMAS[name])]
    frame.select(*columns).write.parquet(f"file://{table_path(folder, name).absolute()}")


def _quieten() -> None:
    """PySpark repeats this at every exchange of Arrow batches, where pandas plays no part."""
    warnings.filterwarnings("ignore", "PySpark does not yet fully support pandas", FutureWarning)


def _in_background(change: Callable[[], None]) -> None:
    global _changing
    _changing = threading.Thread(target=change, daemon=True)
    _changing.start()


def _settle() -> None:
    if _changing is not None:
        _changing.join()


def _open(settings: SparkSettings, input_bytes: int) -> SparkSession:
    global _session
    require_java()
    try:
        _session = _start(settings, input_bytes)
    except BaseException:
        _close()
        raise
    return _session


def _close() -> None:
    global _session
    _session = None
    _clean_up.close()


def _warm_up(session: SparkSession) -> None:
    """A JVM's first query spends seconds on loading classes, whatever it asks."""
    with suppress(Exception):
        session.sql(WARM_UP).write.format("noop").mode("overwrite").save()


def _start(settings: SparkSettings, input_bytes: int) -> SparkSession:
    scratch = _clean_up.enter_context(scratch_folder())
    conf = SparkConf(loadDefaults=False).setAll(list(spark_properties(settings, input_bytes).items()))
    conf.setIfMissing("spark.driver.defaultJavaOptions", f'-Djava.io.tmpdir="{scratch.as_posix()}"')
    log = scratch / "spark.log"
    if conf.get("spark.driver.bindAddress") == "127.0.0.1" and "SPARK_LOCAL_IP" not in os.environ:
        os.environ["SPARK_LOCAL_IP"] = "127.0.0.1"  # Or Spark looks up the host name, which fails in some containers.
        _clean_up.callback(os.environ.pop, "SPARK_LOCAL_IP", None)
    try:
        gateway = _launch_jvm(conf, scratch, log)
        _clean_up.callback(_end_jvm, gateway)
        context = SparkContext(conf=conf, gateway=gateway)
        _clean_up.callback(_stop_quietly, context)
        session = SparkSession(context)
        _clean_up.callback(_stop_quietly, session)
    except (Py4JError, PySparkException) as error:
        raise KgrecError(
            f"Spark did not start: {_first_cause(error, log)}. "
            "Check the [spark] settings; KGREC_VERBOSE=1 shows Spark's log."
        ) from error
    context.pythonExec = sys.executable
    if settings.master is not None:
        context.pythonExec = os.environ.get("PYSPARK_PYTHON", sys.executable)
        _send_code(context, scratch / "kgrec.zip")
        if settings.master.startswith("spark://") and conf.get("spark.dynamicAllocation.enabled") != "true":
            _await_executor(context)
    return session


def _launch_jvm(conf: SparkConf, scratch: Path, log: Path) -> Any:
    """Whatever Spark leaves in its working directory goes with the scratch folder."""
    with log.open("wb") as file:
        output = sys.__stderr__ if os.environ.get("KGREC_VERBOSE") == "1" else file
        try:
            return launch_gateway(conf, {"stdout": output, "stderr": output, "cwd": scratch})
        except BaseException:
            # The JVM ignores Ctrl-C, and PySpark drops its handle on one that is still starting.
            for child in psutil.Process().children(recursive=True):
                with suppress(psutil.Error):
                    if Path(child.cwd()) == scratch:
                        child.kill()
            raise


def _await_executor(context: SparkContext) -> None:
    """Without one, Spark would wait for ever, and say so only in its log."""
    deadline = time.monotonic() + EXECUTOR_PATIENCE
    while len(context.statusTracker().getExecutorInfos()) < 2:  # The driver counts as one.
        if time.monotonic() > deadline:
            raise KgrecError(
                f"{context.master} gave no executor in {EXECUTOR_PATIENCE} s. Check that it has a worker with a free "
                f"core and {context.getConf().get('spark.executor.memory')} of memory, or lower spark.memory."
            )
        time.sleep(0.2)


def _first_cause(error: Exception, log: Path) -> str:
    text = f"{error}\n{log.read_text(errors='replace')}"
    match = re.search(r"(?:Exception|Error): (.+)|^(Invalid .+)", text, re.MULTILINE)
    return (match[1] or match[2] if match else text.partition("\n")[0]).strip(" .")


def _send_code(context: SparkContext, archive: Path) -> None:
    with zipfile.ZipFile(archive, "w") as zipped:
        zipped.writestr("kgrec/__init__.py", "")
        for package in (kgrec.assets, kgrec.models):
            root = Path(package.__path__[0])
            for source in root.rglob("*.py"):
                zipped.write(source, Path(*package.__name__.split("."), source.relative_to(root)))
    # Spark also puts the archive on this process's path, where it would hide the installed package.
    search_path = sys.path.copy()
    context.addPyFile(str(archive))
    sys.path[:] = search_path


def _stop_quietly(running: SparkContext | SparkSession) -> None:
    with suppress(Py4JError, OSError):  # The JVM may be gone already.
        running.stop()


def _end_jvm(gateway: Any) -> None:
    gateway.shutdown()
    # The JVM exits at the end of its input, as it does when this process is killed.
    gateway.proc.stdin.close()
    try:
        gateway.proc.wait(timeout=20)
    except subprocess.TimeoutExpired:
        gateway.proc.kill()
        gateway.proc.wait()
    # PySpark has no public way to forget a JVM.
    SparkContext._gateway = SparkContext._jvm = None
