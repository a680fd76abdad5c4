"""How much a home grows with each night's retraining, on the first 85,000 purchases of Online Retail and a day more."""

import argparse
import json
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd

from benchmarks.datasets import CONFIG
from kgrec.assets.project import load_project
from kgrec.models.system.scratch import scratch_folder

OURS, EVERY_DAY = Path(sys.executable).with_name("kgrec"), "promotion.compare_every_days = 0\n"
FIRST_ROWS = 85_000
COLUMNS = {"CustomerID": "user", "StockCode": "item", "InvoiceDate": "time"}


def megabytes(home: Path) -> Counter[str]:
    """Blocks on disk by top folder. A file with several names counts once, as it does for `du`."""
    files = {path.stat().st_ino: path for path in sorted(home.rglob("*"), reverse=True)}
    sizes = Counter[str]()
    for path in files.values():
        sizes[path.relative_to(home).parts[0]] += path.stat().st_blocks * 512
    return Counter({name: round(size / 1e6) for name, size in sizes.items() if size > 1e6})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=12)
    parser.add_argument("--models", nargs="+", default=["popularity", "item-knn", "ease"])
    parser.add_argument("--kgrec", default=OURS, help="Another release's command.")
    arguments = parser.parse_args()

    project = load_project(CONFIG)
    rows = pd.read_csv(project.resolve(str(project.dataset("online-retail").ratings.path)), dtype={"CustomerID": str})
    rows = rows[rows["Quantity"] > 0].rename(columns=COLUMNS)[list(COLUMNS.values())].dropna()
    days = rows["time"].str[:10]
    with scratch_folder() as folder:
        settings = f'[datasets.shop]\nratings = {{ path = "events.csv" }}\nmodels = {json.dumps(arguments.models)}\n'
        (folder / "kgrec.toml").write_text(settings + ("" if arguments.kgrec != OURS else EVERY_DAY))
        for day in days[FIRST_ROWS:].unique()[: arguments.days]:
            rows[days <= day].to_csv(folder / "events.csv", index=False)
            subprocess.run([arguments.kgrec, "run"], cwd=folder, check=True, capture_output=True)
            sizes = megabytes(folder / ".kgrec")
            print(day, f"{sizes.total():4} MB", dict(sizes), flush=True)


if __name__ == "__main__":
    main()
