"""Train RecTools' SASRec on train.csv, and write each epoch's CPU seconds and NDCG@10 on valid.csv as JSON.

The request has the model's `settings`, and `epochs`, `patience`, `device` and `facts` (whether to use facts.csv).
"""

import json
import sys
import time
from contextlib import redirect_stdout
from typing import Any

import numpy as np
import pandas as pd
from pytorch_lightning import Trainer, seed_everything
from rectools.dataset import Dataset
from rectools.models import SASRecModel


def read_dataset(with_facts: bool) -> Dataset:
    events = pd.read_csv("train.csv")
    # RecTools orders by time alone, so a second a row keeps the order within a day.
    events = events.assign(weight=1.0, datetime=pd.to_datetime(events.index, unit="s"))
    if not with_facts:
        return Dataset.construct(events)
    facts = pd.read_csv("facts.csv")
    return Dataset.construct(events, item_features_df=facts, cat_item_features=facts["feature"].unique())


def ndcg_at_10(model: SASRecModel, dataset: Dataset, valid: pd.DataFrame) -> float:
    """Each user has one target."""
    lists = model.recommend(valid["user_id"], dataset, k=10, filter_viewed=True, on_unsupported_targets="ignore")
    return float((1 / np.log2(1 + lists.merge(valid)["rank"])).sum() / len(valid))


def curve(settings: dict[str, Any], epochs: int, patience: int, device: str, facts: bool) -> list[dict[str, float]]:
    """The seconds are those of training alone."""

    def trainer() -> Trainer:
        quiet = dict.fromkeys(["logger", "enable_checkpointing", "enable_progress_bar", "enable_model_summary"], False)
        return Trainer(accelerator=device, devices=1, **quiet)

    seed_everything(0, verbose=False)
    dataset, valid = read_dataset(facts), pd.read_csv("valid.csv")
    model = SASRecModel(**settings, get_trainer_func=trainer, recommend_torch_device=device)
    found: list[dict[str, float]] = []
    for epoch in range(epochs):
        start = time.process_time()
        model.fit_partial(dataset, min_epochs=1, max_epochs=1)
        found.append({"seconds": time.process_time() - start, "ndcg": ndcg_at_10(model, dataset, valid)})
        model.lightning_model.train()
        print(epoch + 1, found[-1], file=sys.stderr, flush=True)
        if epoch - np.argmax([each["ndcg"] for each in found]) >= patience:
            break
    return found


if __name__ == "__main__":
    with redirect_stdout(sys.stderr):
        result = curve(**json.load(sys.stdin))
    print(json.dumps(result))
