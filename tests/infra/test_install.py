"""The installer with the real pip, and small indexes on loopback in place of PyPI and torch's."""

import os
import re
import shutil
import subprocess
import sys
import threading
import zipfile
from functools import partial
from http.server import HTTPServer, SimpleHTTPRequestHandler

import pytest

from infra import install

pytestmark = pytest.mark.skipif(
    sys.platform != "linux" or bool(shutil.which("nvidia-smi")), reason="no CPU build is sought"
)
VERSION = re.search(r"^torch==(\S+)", install.CONSTRAINTS.read_text(), re.MULTILINE)[1]


def write_wheel(folder, version):
    folder.mkdir(parents=True)
    with zipfile.ZipFile(folder / f"torch-{version}-py3-none-any.whl", "w") as wheel:
        info = f"torch-{version}.dist-info"
        wheel.writestr(f"{info}/METADATA", f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\n")
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.mark.parametrize(("index", "installed"), [("cpu", f"{VERSION}+cpu"), ("missing", VERSION)])
def test_the_cpu_build_is_preferred_and_done_without(tmp_path, index, installed):
    write_wheel(tmp_path / "pypi" / "torch", VERSION)
    write_wheel(tmp_path / "cpu" / "torch", f"{VERSION}+cpu")
    subprocess.run([sys.executable, "-m", "venv", "--without-pip", tmp_path / "venv"], check=True)
    (packages,) = tmp_path.glob("venv/lib/*/site-packages")
    (packages / "pip").symlink_to(pytest.importorskip("pip").__path__[0])

    with HTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = f"http://127.0.0.1:{server.server_port}"
        environment = {"PATH": os.environ["PATH"], "PIP_CONFIG_FILE": os.devnull, "PIP_NO_CACHE_DIR": "1"}
        environment |= {"PIP_INDEX_URL": f"{address}/pypi", "KGREC_TORCH_INDEX": f"{address}/{index}"}
        command = [tmp_path / "venv/bin/python", install.__file__, "torch"]
        done = subprocess.run(command, env=environment, capture_output=True, text=True)
        server.shutdown()
    assert done.returncode == 0, done.stderr
    assert [path.name for path in packages.glob("torch*")] == [f"torch-{installed}.dist-info"]
    assert ("could not be fetched" in done.stdout) == (index == "missing")
