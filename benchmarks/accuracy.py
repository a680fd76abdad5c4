"""Mean and spread of models' held-out metrics over seeds. Each seed draws its own split and its own weights."""

import argparse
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
from kgrec.models.fitting import fit_for_test, fit_model
from kgrec.models.system.files import replacing
from kgrec.models.zoo import model_class, new_model

METRICS = ["auc", "f1", "user_auc", "recall_at_10", "recall_at_20", "ndcg_at_10", "ndcg_at_20"]


def fitted(name: str, settings: Mapping[str, Any], dataset: Dataset, source: Path, seed: int, objective: str) -> Bundle:
    """On training rows. It is kept for as long as the data, settings and code stay, so that `fusion` reuses it."""
    modules = [model_class(each).__module__ for each in (name, *model_class(name).submodel_names)]
    key = value_digest(
        [
            output_digest(source),
            settings,
            seed,
            objective,
            code_digest(*modules, "kgrec.models.fitting", "kgrec.models.embeddings.training"),
        ]
    )
    folder = WORK / "fitted" / f"{source.name}-{name}-{key}"
    if not folder.exists():
        wanted = new_model(name, settings).wanted_submodels(dataset.training)
        submodels = {each: fitted(each, {}, dataset, source, seed, objective).model for each in wanted}
        started = time.process_time()
        model = fit_model(name, settings, dataset.training, Run(seed=seed, objective=objective, submodels=submodels))
        seconds = time.process_time() - started
        with replacing(folder) as draft:
            Bundle.evaluated(model, calibrate(model, dataset), dataset, cpu_seconds=seconds).save(draft)
    return Bundle.load(folder)


def held_out_metrics(bundle: Bundle, dataset: Dataset, part: Part, run: Run) -> dict[str, float]:
    if part != Part.TEST:
        return evaluate(bundle.model, bundle.calibrator, dataset, part).metrics()
    model = fit_for_test(bundle.model, dataset, run)
    return evaluate(model, bundle.calibrator, dataset, part, dataset.before_test).metrics()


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
            run = Run(seed=seed, objective=arguments.objective)
            metrics = held_out_metrics(bundle, dataset, Part[arguments.part.upper()], run)
            figures = {key: round(metrics[key], 4) for key in METRICS} | {"fit_cpu_s": bundle.info["cpu_seconds"]}
            print(name, f"seed {seed}", figures, f"epochs {bundle.model.choices.get('epochs')}", file=sys.stderr)
            rows.append({"model": name, **figures})
    by_model = pd.DataFrame(rows).groupby("model", sort=False)
    print(f"{arguments.dataset}, {arguments.part} rows, objective {arguments.objective}, seeds {arguments.seeds}")
    print((by_model.mean().map("{:.4f}".format) + by_model.std().fillna(0).map(" ±{:.4f}".format)).to_string())


if __name__ == "__main__":
    main()
