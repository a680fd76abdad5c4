"""Installs kgrec with this Python's pip, for the Makefile and the image. Its arguments go to `pip install`.

On Linux, PyPI's torch brings the CUDA libraries, so a machine with no GPU gets the CPU build first.
"""

import os
import re
import shutil
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

CONSTRAINTS = Path(__file__).parents[1] / "constraints.txt"
CPU_INDEX = "https://download.pytorch.org/whl/cpu"
PIP = [sys.executable, "-m", "pip", "install", "--disable-pip-version-check", "--constraint", str(CONSTRAINTS)]


def install_cpu_torch(index: str) -> bool:
    """From where pip is set to look, as a mirror may have it, and then from `index`."""
    (pin,) = re.findall(r"^torch==\S+", CONSTRAINTS.read_text(), re.MULTILINE)
    command = [*PIP, "--no-deps", "--retries", "1", "--timeout", "20", f"{pin}+cpu"]
    sources = ([], ["--index-url", index])
    return any(subprocess.run([*command, *source], stderr=subprocess.DEVNULL).returncode == 0 for source in sources)


def main() -> int:
    index = os.environ.get("KGREC_TORCH_INDEX", CPU_INDEX)
    if find_spec("torch") is None:
        print(f"Installing kgrec into {sys.prefix}. It takes a few minutes, and about 3 GB of disk.", flush=True)
        if sys.platform == "linux":
            wants_cpu = index and shutil.which("nvidia-smi") is None
            if not (wants_cpu and install_cpu_torch(index)):
                reason = "torch's CPU build could not be fetched, so this installs" if wants_cpu else "This includes"
                print(f"{reason} torch's CUDA build, which is about 3 GB more to download.", flush=True)
    return subprocess.run([*PIP, *sys.argv[1:]]).returncode


if __name__ == "__main__":
    sys.exit(main())
