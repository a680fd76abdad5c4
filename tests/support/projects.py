"""Driving the installed `kgrec` command in a folder, as a user does."""

import io
import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import pandas as pd

from kgrec.assets.project import load_project
from kgrec.assets.tracking.registry import Registry

KGREC = str(Path(sys.executable).with_name("kgrec"))


class Folder:
    def __init__(self, path, dataset):
        self.path, self.dataset = path, dataset

    def copy(self, target):
        return Folder(Path(shutil.copytree(self.path, target)), self.dataset)

    def kgrec(self, *arguments, fails=False, **options):
        done = subprocess.run([KGREC, *arguments], cwd=self.path, capture_output=True, text=True, **options)
        assert bool(done.returncode) == fails, done.stderr
        assert "Traceback" not in done.stderr, done.stderr
        return done

    def run(self, *overrides, **options):
        return self.kgrec("run", *(f"--set={override}" for override in overrides), **options)

    @contextmanager
    def started(self, *arguments, **options):
        """A command in the background. On leaving, it gets a Ctrl-C if it still runs."""
        # Where the tests themselves run in the background, the command would inherit an ignored Ctrl-C.
        options["preexec_fn"] = lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
        with subprocess.Popen([KGREC, *arguments], cwd=self.path, start_new_session=True, **options) as process:
            try:
                yield process
            finally:
                if process.poll() is None:
                    os.killpg(process.pid, signal.SIGINT)

    def table(self, name):
        text = self.kgrec("show", self.dataset, name, "--format", "csv").stdout
        return pd.read_csv(io.StringIO(text), dtype={"user": str, "item": str, "entity": str})

    def recommend(self, *arguments):
        return json.loads(self.kgrec("recommend", self.dataset, *arguments, "--format", "json").stdout)

    def set(self, line, top=False):
        config = self.path / "kgrec.toml"
        config.write_text(f"{line}\n{config.read_text()}" if top else f"{config.read_text()}{line}\n")

    def hook(self, then="pass"):
        """Set on_failure to note each call and `then` run some Python. Returns a function that lists the calls."""
        heard = self.path / "heard.txt"
        heard.touch()
        note = "print(os.environ['KGREC_DATASET'], os.environ['KGREC_MESSAGE'].splitlines()[0], file=heard, flush=True)"
        program = f"import os, time; heard = open('heard.txt', 'a'); {note}; {then}"
        self.set(f"on_failure = {json.dumps([sys.executable, '-c', program])}", top=True)
        return lambda: heard.read_text().splitlines()

    def edit_ratings(self, change):
        path = self.path / "ratings.csv"
        change(pd.read_csv(path, dtype={"item": str})).to_csv(path, index=False)

    @property
    def project(self):
        return load_project(self.path / "kgrec.toml")

    @property
    def registry(self):
        return Registry(self.project, self.dataset)

    @property
    def champion(self):
        return self.registry.aliases()["champion"]


def recomputed(done):
    """The assets that a run did not find up to date."""
    return set(re.findall(r"^[\w-]+/(\S+) +[\d.]+ s$", done.stderr, re.MULTILINE))
