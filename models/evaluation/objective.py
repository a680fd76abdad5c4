"""The one figure that stopping, tuning and blending maximise."""

from typing import Any

from kgrec.models.contract import Model
from kgrec.models.data.holdout import Holdout
from kgrec.models.data.training import TrainingData
from kgrec.models.evaluation.metrics import auc, mean, parse_ranking_metric
from kgrec.models.evaluation.ranking import click_scores, full_ranking
from kgrec.models.lists.cold_start import Ranker


def validation_queries(data: TrainingData) -> Holdout:
    assert data.valid is not None, "a refit has no validation rows"
    return data.valid


def validation_score(model: Model[Any], data: TrainingData, objective: str, queries: Holdout | None = None) -> float:
    """`objective` is "auc" or a ranking metric such as "ndcg_at_20". `queries` stand in for `data.valid`."""
    valid, ranked = queries or validation_queries(data), parse_ranking_metric(objective)
    if ranked is None:
        return auc(valid.pairs.labels, click_scores(model, valid))
    name, k = ranked
    return mean(full_ranking(Ranker.of(model, data).retrieve, valid, data.catalogue.editions, k).per_user(name, k))
