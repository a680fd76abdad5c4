"""The shared deployment on loopback: PostgreSQL, MLflow, Dagster and a standalone Spark cluster."""

import argparse
import os
import sys
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from urllib.parse import urlsplit

import boto3
import pyspark
from botocore.exceptions import BotoCoreError, ClientError

from infra import dagster_services, postgres
from kgrec.assets.java import require_java
from kgrec.assets.project import Project, load_project
from kgrec.models.errors import KgrecError
from kgrec.models.system.limits import usable_cores
from kgrec.pipelines.instance import dagster_home, open_instance
from kgrec.pipelines.supervisor import LOOPBACK, Server, supervised
from kgrec.pipelines.ui import mlflow_server

SETTINGS = f"""\
tracking_uri = "http://{LOOPBACK}:5000"
dagster_home = ".kgrec/shared/dagster"
spark = {{ master = "spark://{LOOPBACK}:7077" }}"""

SPARK_ENVIRONMENT = {
    "SPARK_HOME": pyspark.__path__[0],
    "SPARK_LOCAL_IP": LOOPBACK,
    "SPARK_MASTER_OPTS": "-Dspark.master.rest.enabled=false",
}


def bring_up(project: Project, dagster_port: int, postgres_port: int, workers: int) -> None:
    require_java()
    mlflow_port, spark_port = _port(project.settings.tracking_uri), _port(project.settings.spark.master)
    if not (mlflow_port and spark_port and project.settings.dagster_home):
        raise KgrecError(f"Point {project.config.name} at the deployment, with these lines at its top:\n{SETTINGS}")
    folder = project.home / "shared"
    bucket = _checked_bucket(os.environ.get("KGREC_ARTIFACTS"))
    password = postgres.initialise(folder / "postgres")
    dagster_services.write_settings(dagster_home(project), postgres.url("dagster", postgres_port, password))
    with ExitStack() as after_servers, supervised(project.home / "logs") as supervisor:
        supervisor.start(postgres.server(folder / "postgres", postgres_port), _spark_master(spark_port))
        postgres.create_databases(postgres_port, password, ("dagster", "mlflow"))
        supervisor.start(
            _mlflow(postgres.url("mlflow", postgres_port, password), mlflow_port, folder / "artifacts", bucket),
            *(_spark_worker(number, workers, spark_port, folder) for number in range(1, workers + 1)),
        )
        instance = after_servers.enter_context(open_instance(project))
        dagster_services.start(supervisor, Path(instance.root_directory), project.config, dagster_port)
        print(f"Dagster: http://{LOOPBACK}:{dagster_port}\nMLflow:  {project.settings.tracking_uri}", flush=True)
        supervisor.wait()


def _port(address: str | None) -> int | None:
    parts = urlsplit(address or "")
    return parts.port if parts.hostname == LOOPBACK else None


def _checked_bucket(address: str | None) -> str | None:
    """MLflow would start with a wrong one, and fail only once a model has been trained."""
    if not address:
        return None
    parts = urlsplit(address)
    if parts.scheme != "s3":
        raise KgrecError("KGREC_ARTIFACTS must read s3://bucket/folder. Unset it to keep artifacts in the home folder.")
    try:
        boto3.client("s3").list_objects_v2(Bucket=parts.netloc, Prefix=parts.path.lstrip("/"), MaxKeys=1)
    except (BotoCoreError, ClientError) as error:
        cause = error.response["Error"]["Code"] if isinstance(error, ClientError) else type(error).__name__
        raise KgrecError(
            f"The bucket in KGREC_ARTIFACTS cannot be listed ({cause}). Check that it exists, and the AWS_ variables."
        ) from None
    return address


def _mlflow(store: str, port: int, folder: Path, bucket: str | None) -> Server:
    server = mlflow_server(store, port, folder)
    # Of two destinations, the later holds.
    return replace(server, command=[*server.command, "--artifacts-destination", bucket]) if bucket else server


def _spark(name: str, role: str, arguments: list[str], port: int | None = None) -> Server:
    program = str(Path(pyspark.__path__[0], "bin", "spark-class"))
    command = [program, f"org.apache.spark.deploy.{role}", "--host", LOOPBACK, "--webui-port", "0", *arguments]
    return Server(name, command, port, SPARK_ENVIRONMENT)


def _spark_master(port: int) -> Server:
    return _spark("Spark master", "master.Master", ["--port", str(port)], port)


def _spark_worker(number: int, workers: int, master_port: int, folder: Path) -> Server:
    cores = max(1, usable_cores() // workers)
    options = ["--cores", str(cores), "--work-dir", str(folder / f"spark-worker-{number}")]
    return _spark(f"Spark worker {number}", "worker.Worker", [*options, f"spark://{LOOPBACK}:{master_port}"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--config", type=Path, default=Path("kgrec.toml"))
    parser.add_argument("--port", type=int, default=3000, help="Dagster's port")
    parser.add_argument("--postgres-port", type=int, default=5439)
    parser.add_argument("--workers", type=int, default=2, choices=range(1, 65), metavar="N", help="Spark workers")
    arguments = parser.parse_args()
    try:
        bring_up(load_project(arguments.config), arguments.port, arguments.postgres_port, arguments.workers)
    except KgrecError as error:
        sys.exit(f"Error: {error}")


if __name__ == "__main__":
    main()
