"""The Spark stages on a real standalone master with two workers, all on loopback."""

import os
import signal
import subprocess
import sys
import threading
from contextlib import ExitStack, suppress
from pathlib import Path

import pyspark
import pytest

from kgrec.assets.linking.catalogue import gather_catalogue
from kgrec.assets.linking.links import link_items
from kgrec.assets.linking.settings import LinkingSettings
from kgrec.assets.spark import spark_session, stop_spark
from kgrec.assets.spark_settings import SparkSettings
from kgrec.assets.splitting.interactions import binarise
from kgrec.assets.splitting.settings import SplitSettings
from kgrec.assets.splitting.splits import split
from tests.support.servers import free_port, wait_until
from tests.support.stage_outputs import film_graph, new_folder, random_ratings, sorted_rows, store

QUICK_JVM = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
TABLES = ("links", "interactions", "splits", "low_ratings")


def kill(process):
    """A worker's process group holds its executor too."""
    with suppress(ProcessLookupError):
        os.killpg(process.pid, signal.SIGKILL)
    process.wait()


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    home = Path(pyspark.__file__).parent
    environment = os.environ | {
        "SPARK_HOME": str(home),
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_DIRS": str(tmp_path),
        "SPARK_DAEMON_JAVA_OPTS": f"{QUICK_JVM} -Dspark.master.rest.enabled=false",
    }
    # Executors get a Python with the libraries but, as it reads no .pth file, without an editable kgrec.
    python = tmp_path / "python"
    python.write_text(f'#!/bin/sh\nPYTHONPATH="$PYTHONPATH:{home.parent}" exec "{sys.executable}" -S "$@"\n')
    python.chmod(0o755)
    monkeypatch.setenv("PYSPARK_PYTHON", str(python))

    with ExitStack() as stack:

        def start(name, role, ready, *arguments):
            log = tmp_path / f"{name}.log"
            command = [home / "bin/spark-class", f"org.apache.spark.deploy.{role.lower()}.{role}"]
            command += ["--host", "127.0.0.1", "--webui-port", "0", *arguments]
            output = stack.enter_context(log.open("w"))
            process = subprocess.Popen(command, env=environment, stdout=output, stderr=output, start_new_session=True)
            stack.callback(kill, process)
            wait_until(lambda: ready in log.read_text() or process.poll() is not None)
            assert process.poll() is None, log.read_text()
            return process

        port = free_port()
        url = f"spark://127.0.0.1:{port}"
        start("master", "Master", "ALIVE", "--port", str(port))
        resources = ["--cores", "1", "--memory", "1g"]
        workers = [
            start(name, "Worker", "Successfully registered", *resources, "--work-dir", tmp_path / name, url)
            for name in ("one", "two")
        ]
        stack.callback(stop_spark)
        yield url, workers


def run_stages(spark, source, graph, parent, before_split=lambda: None):
    catalogue, links, interactions, splits = (new_folder(parent) for _ in range(4))
    gather_catalogue(source, source, None, catalogue)
    summaries = [
        link_items(lambda: spark, catalogue, None, graph, None, LinkingSettings(), None, None, links),
        binarise(spark, source, catalogue, links, 3, interactions),
    ]
    before_split()
    summaries.append(split(spark, interactions, SplitSettings(), splits))
    return summaries, list(map(sorted_rows, (links, interactions, splits, splits), TABLES))


def test_a_cluster_that_loses_a_worker_gives_the_tables_of_local_mode(cluster, tmp_path):
    url, workers = cluster
    items = [(f"i{number}", f"Night Ferry {number} [DVD]") for number in range(400)]
    source = store(tmp_path, ratings=random_ratings(20_000, users=500), items=items)
    graph = film_graph(tmp_path, [(f"f{number}", f"Night Ferry {number}", 1990) for number in range(350)])
    local_summaries, local_tables = run_stages(spark_session(), source, graph, tmp_path)
    stop_spark()

    conf = {
        "spark.driver.extraJavaOptions": QUICK_JVM,
        "spark.executor.extraJavaOptions": QUICK_JVM,
        "spark.sql.shuffle.partitions": 4,
        "spark.sql.adaptive.enabled": False,
        "spark.shuffle.io.maxRetries": 0,
    }
    spark = spark_session(SparkSettings(master=url, memory="1g", conf=conf))
    tracker = spark.sparkContext.statusTracker()
    wait_until(lambda: len(tracker.getExecutorInfos()) == 3)

    def kill_a_busy_worker():
        wait_until(lambda: sum(executor.numRunningTasks for executor in tracker.getExecutorInfos()) == 2)
        kill(workers[0])

    killer = threading.Thread(target=kill_a_busy_worker, daemon=True)
    summaries, tables = run_stages(spark, source, graph, tmp_path, before_split=killer.start)

    assert not killer.is_alive()
    assert len(tracker.getExecutorInfos()) == 2
    assert summaries == local_summaries
    assert all(table.equals(local) for table, local in zip(tables, local_tables, strict=True))
