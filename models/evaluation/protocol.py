"""The evaluation protocol: one model on one held-out part."""

from dataclasses import dataclass
from typing import Any

from kgrec.models.arrays import Array
from kgrec.models.contract import Model
from kgrec.models.data import Pairs
from kgrec.models.data.dataset import Dataset, Part
from kgrec.models.evaluation.calibration import Calibrator
from kgrec.models.evaluation.metrics import CUTOFFS, LIST_LENGTH, RANKING_METRICS, auc, f1, grouped_auc, mean
from kgrec.models.evaluation.objective import MAX_VALIDATION_USERS, sample_users, validation_rows
from kgrec.models.evaluation.ranking import Ranking, click_scores, full_ranking

MAX_USERS = {Part.VALID: MAX_VALIDATION_USERS, Part.GATE: 20_000}
"""These parts only steer choices, so a sample of users will do. Test figures always cover every user."""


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
    data = dataset.training
    rows = validation_rows(data)
    return Calibrator.fit(click_scores(model, data.users, rows, data.n_items), rows.labels)


def evaluate(model: Model[Any], calibrator: Calibrator, dataset: Dataset, part: Part) -> Evaluation:
    """The model sees training history only. Lists leave out the positives of all earlier parts."""
    data = dataset.training
    pairs = sample_users(dataset.pairs(part), MAX_USERS.get(part, dataset.n_warm_users))
    scores = click_scores(model, data.users, pairs, data.n_items)
    relevant = pairs.positives(dataset.shape)
    ranking = full_ranking(model, data.users, relevant, dataset.positives_before(part), LIST_LENGTH)
    return Evaluation(pairs, calibrator.probabilities(scores), ranking)
