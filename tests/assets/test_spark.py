import ipaddress
import os
import signal
import subprocess
import sys
from contextlib import suppress

import psutil
import pytest

from kgrec.assets import spark_properties
from kgrec.assets.spark_settings import SparkSettings
from tests.support.servers import wait_until

RESTARTING = """
import os, sys, psutil
from kgrec.assets.spark import spark_session, start_spark_early, stop_spark
from kgrec.assets.spark_settings import SparkSettings
from kgrec.models.errors import KgrecError

start_spark_early(SparkSettings(master="nonsense"), 0)
try:
    spark_session(SparkSettings(master="nonsense"))
except KgrecError as error:
    print(error, flush=True)
start_spark_early(SparkSettings(), 0)
assert spark_session().range(2).count() == 2
stop_spark(blocking=False)
stop_spark()
assert not psutil.Process().children()
print(spark_session().range(3).mapInArrow(lambda batches: batches, "id long").count(), flush=True)
sys.stdin.read()
"""


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


def test_spark_restarts_quietly_on_loopback_and_dies_with_its_parent(tmp_path):
    pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
    with subprocess.Popen([sys.executable, "-c", RESTARTING], cwd=tmp_path, text=True, **pipes) as parent:
        try:
            assert "Spark did not start: Master must" in parent.stdout.readline()
            assert parent.stdout.readline() == "3\n"
            children = psutil.Process(parent.pid).children(recursive=True)
            sockets = [socket for child in children for socket in child.net_connections()]
        finally:
            parent.kill()
        assert parent.communicate() == ("", "")
    hosts = {socket.laddr.ip.removeprefix("::ffff:") for socket in sockets if socket.status == psutil.CONN_LISTEN}
    assert hosts
    assert all(ipaddress.ip_address(host).is_loopback for host in hosts)
    wait_until(lambda: all(is_gone(child) for child in children))
    assert not list(tmp_path.iterdir())


STARTING = """
import signal
from kgrec.assets.spark import spark_session
signal.signal(signal.SIGINT, signal.default_int_handler)
spark_session()
"""


def test_ctrl_c_while_spark_starts_leaves_no_jvm_and_no_folder(tmp_path):
    def jvm_started():
        with suppress(psutil.Error):
            children = psutil.Process(parent.pid).children()
            return [child for child in children if child.name() == "java" and "pyspark-shell" in child.cmdline()]

    temporary = tmp_path / "with a space"
    temporary.mkdir()
    environment = {**os.environ, "TMPDIR": str(temporary)}
    with subprocess.Popen([sys.executable, "-c", STARTING], env=environment, stderr=subprocess.PIPE) as parent:
        (jvm,) = wait_until(jvm_started)
        assert any(argument.startswith(f"-Djava.io.tmpdir={temporary}") for argument in jvm.cmdline())
        parent.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in parent.communicate()[1]
    wait_until(lambda: is_gone(jvm))
    assert not list(temporary.iterdir())


@pytest.mark.parametrize(
    ("cores", "gigabytes", "input_megabytes", "heap"),
    [(64, 512, 30, "3072m"), (64, 512, 30_000, "24576m"), (2, 4, 30_000, "2048m"), (1, 1, 1, "512m")],
)
def test_the_heap_follows_the_input_within_the_limits(monkeypatch, cores, gigabytes, input_megabytes, heap):
    monkeypatch.setattr(spark_properties, "usable_cores", lambda: cores)
    monkeypatch.setattr(spark_properties, "usable_memory", lambda: gigabytes << 30)
    properties = spark_properties.spark_properties(SparkSettings(), input_megabytes << 20)
    assert (properties["spark.master"], properties["spark.driver.memory"]) == (f"local[{cores}]", heap)
