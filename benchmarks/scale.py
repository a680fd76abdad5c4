"""`kgrec run` on synthetic files of real sizes: each asset's time, and the memory of all its processes."""

import argparse
import re
import shutil
import subprocess
import sys
import threading
import time
import tomllib
from contextlib import suppress
from pathlib import Path

import psutil
import tomlkit

from benchmarks.datasets import WORK
from benchmarks.synthetic_shapes import SHAPES, Shape, write_shape
from kgrec.assets.storage.store import Store
from kgrec.assets.tables import read_table
from kgrec.models.zoo import MODELS
from kgrec.pipelines.presets import PRESETS, preset_text
from kgrec.pipelines.ui import script

YOUNGEST_SECONDS = 2


class Meter(threading.Thread):
    """Samples a process and all its descendants."""

    def __init__(self, pid: int) -> None:
        super().__init__(daemon=True)
        self.root, self.peak = psutil.Process(pid), 0
        self.cpu: dict[int, float] = {}

    def run(self) -> None:
        while self.root.is_running():
            with suppress(psutil.Error):
                family = [self.root, *self.root.children(recursive=True)]
                # Until it runs its own program, a process that the JVM has just spawned shows the JVM's memory again.
                family = [process for process in family if time.time() - process.create_time() > YOUNGEST_SECONDS]
                self.peak = max(self.peak, sum(process.memory_info().rss for process in family))
                self.cpu |= {process.pid: sum(process.cpu_times()[:2]) for process in family}
            time.sleep(0.2)


def write_project(folder: Path, shape: Shape, preset: str | None = None) -> Path:
    """The raw files are written once, and the settings each time."""
    sources, config = folder / "sources.toml", folder / "kgrec.toml"
    if not sources.exists():
        sources.write_text(write_shape(folder, shape))
    settings = {} if shape.event_log else {"split": {"method": "random"}}
    settings = tomllib.loads(preset_text(preset))["datasets"][preset] if preset else settings
    config.write_text(tomlkit.dumps({"datasets": {"synthetic": settings | tomllib.loads(sources.read_text())}}))
    return config


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("shape", choices=SHAPES)
    parser.add_argument("--share", type=float, default=0.1, help="of the full size")
    parser.add_argument("--preset", choices=PRESETS, help="take all settings but the sources from a paper's preset")
    parser.add_argument("--resume", action="store_true", help="keep the outputs of an earlier call")
    arguments, for_kgrec = parser.parse_known_args()
    folder = WORK / "scale" / f"{arguments.shape}-{arguments.share:g}"
    config = write_project(folder, SHAPES[arguments.shape].scaled(arguments.share), arguments.preset)
    if not arguments.resume:
        shutil.rmtree(folder / ".kgrec", ignore_errors=True)

    started, peak, cpu = time.perf_counter(), 0, 0.0
    command = [script("kgrec"), "run", "--config", str(config), *for_kgrec]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as run:
        meter = Meter(run.pid)
        meter.start()
        for line in run.stderr or ():
            if re.match(r"synthetic/", line):
                spent = sum(meter.cpu.values())
                line = f"{line.rstrip()} {spent - cpu:7.1f} CPU s {meter.peak / 1e9:5.2f} GB\n"
                peak, meter.peak, cpu = max(peak, meter.peak), 0, spent
            print(line, end="", flush=True)
    print(f"In all: {time.perf_counter() - started:.0f} s, {cpu:.0f} CPU s, {peak / 1e9:.2f} GB at the peak")
    store = Store(folder / ".kgrec" / "tables" / "synthetic")
    for name in filter(MODELS.__contains__, store.assets()):
        output = store.require(name)
        epochs, counts = read_table(output.folder, "epochs")["epoch"].to_pylist(), output.summary.counts
        times = f"fit {counts['fit_seconds']} s, evaluation {counts['evaluation_seconds']} s"
        print(f"{name}: {times}" + (f", {max(epochs)} epochs" if epochs else ""))
    sys.exit(run.returncode)


if __name__ == "__main__":
    main()
