"""Mean and spread of models' held-out metrics over seeds. Each seed draws its own split and its own weights."""

import argparse
import os
import sys
import time
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import pandas as pd

from benchmarks.datasets import WORK, load, prepared
from kgrec.assets.project import parse_value
from kgrec.assets.storage.code import code_digest
from kgrec.assets.storage.digests import output_digest, value_digest
from kgrec.models.bundle import Bundle
from kgrec.models.contract import Run
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.protocol import calibrate, evaluate
from kgrec.models.fitting import fit_model
from kgrec.models.zoo import model_class

METRICS = ["auc", "f1", "user_auc", "recall_at_10", "recall_at_20", "ndcg_at_20"]


def fitted(name: str, settings: Mapping[str, Any], dataset: Dataset, source: Path, seed: int, objective: str) -> Bundle:
    """Kept for as long as the data, settings and code stay, so that `fusion` reuses its parts."""
    kind = model_class(name)
    parts = {part: fitted(part, {}, dataset, source, seed, objective) for part in kind.submodel_names}
    code = code_digest(kind.__module__, "kgrec.models.fitting")
    part_keys = [part.info["key"] for part in parts.values()]
    key = value_digest([output_digest(source), settings, seed, objective, code, part_keys])
    folder = WORK / "fitted" / f"{source.name}-{name}-{key}"
    if not folder.exists():
        run = Run(seed=seed, objective=objective, parts={part: bundle.model for part, bundle in parts.items()})
        started = time.process_time()
        model = fit_model(name, dict(settings), dataset.training, run)
        info = {"key": key, "cpu_seconds": time.process_time() - started}
        draft = folder.with_name(f"{folder.name}.{os.getpid()}")
        Bundle.evaluated(model, calibrate(model, dataset), dataset, **info).save(draft)
        if not folder.exists():
            draft.rename(folder)
    return Bundle.load(folder)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dataset", help="a name in benchmarks/datasets.toml")
    parser.add_argument("models", nargs="+")
    parser.add_argument("--seeds", nargs="+", type=int, default=[0, 1, 2])
    parser.add_argument("--objective", default="ndcg_at_20")
    parser.add_argument("--part", choices=["valid", "test"], default="test")
    parser.add_argument("--paper", action="store_true", help="start from each model's PAPER_SETTINGS")
    parser.add_argument("--set", action="append", default=[], metavar="KEY=VALUE", help="a setting of the models")
    arguments = parser.parse_args()
    chosen = {key: parse_value(value) for key, value in (text.split("=", 1) for text in arguments.set)}

    rows = []
    for seed in arguments.seeds:
        dataset, source = load(arguments.dataset, seed), prepared(arguments.dataset, seed)
        for name in arguments.models:
            paper = getattr(sys.modules[model_class(name).__module__], "PAPER_SETTINGS", {}) if arguments.paper else {}
            bundle = fitted(name, paper | chosen, dataset, source, seed, arguments.objective)
            metrics = evaluate(bundle.model, bundle.calibrator, dataset, Part[arguments.part.upper()]).metrics()
            figures = {key: round(metrics[key], 4) for key in METRICS} | {"fit_cpu_s": bundle.info["cpu_seconds"]}
            print(name, f"seed {seed}", figures, f"epochs {bundle.model.choices.get('epochs')}", file=sys.stderr)
            rows.append({"model": name, **figures})
    by_model = pd.DataFrame(rows).groupby("model", sort=False)
    print(f"{arguments.dataset}, {arguments.part} rows, objective {arguments.objective}, seeds {arguments.seeds}")
    print((by_model.mean().map("{:.4f}".format) + by_model.std().fillna(0).map(" ±{:.4f}".format)).to_string())


if __name__ == "__main__":
    main()
