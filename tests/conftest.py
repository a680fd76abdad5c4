import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def real_data():
    folder = Path(__file__).parents[2] / "shared" / "data"
    if not folder.is_dir():
        pytest.skip("the real data sets are not in ../shared/data")
    return folder


@pytest.fixture(scope="module")
def spark():
    """The process's one session, started again if a pipeline run in an earlier module ended it."""
    from kgrec.assets.spark import spark_session

    return spark_session()


@pytest.fixture(scope="module", autouse=True)
def no_leaked_store():
    """An MLflow server that runs in this process names its store in the environment, which later children inherit."""
    yield
    for name in ("MLFLOW_REGISTRY_URI", "MLFLOW_TRACKING_URI"):
        os.environ.pop(name, None)


def pytest_configure():
    # Two workers and their subprocesses share the cores, and threads that spin while they wait are then very slow.
    for library in ("OMP", "OPENBLAS"):
        os.environ.setdefault(f"{library}_NUM_THREADS", "1")


def pytest_collection_modifyitems(items):
    """Whole-pipeline tests go first, so that no worker is left with a long one at the end."""
    items.sort(key=lambda item: item.path.parent.name != "pipelines")


def pytest_make_parametrize_id(val, argname):
    """Archives hold the clock. In an id it would make two workers collect different tests, and so run none."""
    return argname if isinstance(val, bytes) else None
