"""The evaluation protocol: one model on one held-out part."""

from dataclasses import dataclass
from typing import Any

from kgrec.models.arrays import Array
from kgrec.models.contract import Model
from kgrec.models.data import Pairs, TrainingData
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.calibration import Calibrator
from kgrec.models.evaluation.metrics import CUTOFFS, LIST_LENGTH, RANKING_METRICS, auc, f1, grouped_auc, mean
from kgrec.models.evaluation.objective import validation_queries
from kgrec.models.evaluation.ranking import Ranking, click_scores, full_ranking
from kgrec.models.lists.cold_start import Ranker


@dataclass(frozen=True, eq=False)
class Evaluation:
    pairs: Pairs
    probabilities: Array
    ranking: Ranking

    def metrics(self) -> dict[str, float]:
        labels = self.pairs.labels
        return {
            "auc": auc(labels, self.probabilities),
            "f1": f1(labels, self.probabilities),
            "user_auc": mean(grouped_auc(self.pairs.users, labels, self.probabilities)),
            **{f"{name}_at_{k}": mean(self.ranking.per_user(name, k)) for name in RANKING_METRICS for k in CUTOFFS},
        }


def calibrate(model: Model[Any], dataset: Dataset) -> Calibrator:
    """For a model that was fitted on `dataset.training`."""
    valid = validation_queries(dataset.training)
    return Calibrator.fit(click_scores(model, valid), valid.pairs.labels)


def evaluate(
    model: Model[Any], calibrator: Calibrator, dataset: Dataset, part: Part, fitted_on: TrainingData | None = None
) -> Evaluation:
    """The model was fitted on `dataset.training`, unless `fitted_on` says otherwise."""
    data = fitted_on or dataset.training
    holdout = dataset.holdout(part).known_to(data.n_users)
    ranking = full_ranking(Ranker.of(model, data).retrieve, holdout, dataset.catalogue.editions, LIST_LENGTH)
    return Evaluation(holdout.pairs, calibrator.probabilities(click_scores(model, holdout)), ranking)
