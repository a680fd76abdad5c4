"""What every recommender implements. Training, evaluation, tuning and serving use nothing else."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, ClassVar, Generic, TypeVar

import numpy as np

from kgrec.models.arrays import Array, State
from kgrec.models.data.queries import Allowed, Lists, Users
from kgrec.models.data.renumbering import Renumbering
from kgrec.models.data.training import TrainingData
from kgrec.models.data.traits import LogTraits
from kgrec.models.embeddings.settings import Embeddings, EmbeddingSettings
from kgrec.models.graph import Graph
from kgrec.models.settings import SearchSpace, StrictSettings

S = TypeVar("S", bound=StrictSettings)

EpochListener = Callable[[int, dict[str, float]], None]
"""Called with the epoch, from 1, and its figures: `loss`, and `valid` when the objective was measured."""


@dataclass(frozen=True, eq=False)
class Run:
    """The circumstances of one fit, as opposed to the model's hyperparameters."""

    seed: int = 0
    device: str = "auto"
    objective: str = "ndcg_at_20"
    embeddings: Embeddings | None = None
    """What `Model.wanted_embedding` asked for."""
    submodels: Mapping[str, "Model[Any]"] = field(default_factory=dict)
    """What `Model.wanted_submodels` asked for, fitted on the same rows."""
    choices: Mapping[str, Any] | None = None
    """In a refit: the evaluated twin's `Model.choices`, to be used as they are."""
    twin: "Model[Any] | None" = None
    """In a refit: the fitted twin, which a model may start from, and must leave unchanged."""
    renumbering: Renumbering | None = None
    """Where `twin` has this catalogue's rows. None if it numbers them, and its users, as this fit does."""
    checkpoint: Path | None = None
    """A file that an interrupted fit resumes from."""
    keeps_checkpoint: bool = False
    """Leave the finished fit in that file, for the caller to delete once the work that follows is safe too."""
    on_epoch: EpochListener = lambda epoch, figures: None


class Model(ABC, Generic[S]):
    """A recommender over dense numbers. Higher scores are better; calibration happens outside."""

    name: ClassVar[str]
    Settings: ClassVar[type[StrictSettings]]
    search_space: ClassVar[SearchSpace] = {}
    uses_graph: ClassVar[bool] = True
    submodel_names: ClassVar[tuple[str, ...]] = ()
    """Other models that this one may be built from."""

    def __init_subclass__(cls) -> None:
        """A class with scores of its own must not inherit the shortcuts to its parent's."""
        super().__init_subclass__()
        for name in ("retrieve", "score_candidates"):
            if "score_items" in vars(cls) and name not in vars(cls):
                setattr(cls, name, getattr(Model, name))

    def __init__(self, settings: S) -> None:
        self.settings = settings
        self.choices: dict[str, Any] = {}
        """What validation decided, such as epochs or blend weights, as JSON values."""
        self.submodels: dict[str, Model[Any]] = {}
        """The fitted models that scoring needs. The bundle saves and restores them."""

    def wanted_embedding(self) -> EmbeddingSettings | None:
        return None

    def reads_embeddings(self, traits: LogTraits) -> bool:
        """False spares it and its sub-models the embeddings that they would want on other kinds of data."""
        return True

    def wanted_submodels(self, data: TrainingData) -> tuple[str, ...]:
        """Those of `submodel_names` that are worth fitting on this data."""
        return self.submodel_names

    def can_be_continued(self) -> bool:
        """Whether a refit starts from this fitted model, and so needs no embeddings."""
        return False

    def reduce_to_twin(self) -> None:
        """Let go of what a refit does not read, which on a large catalogue is gigabytes. It need not score again."""
        for submodel in self.submodels.values():
            submodel.reduce_to_twin()

    @abstractmethod
    def fit(self, data: TrainingData, run: Run) -> None:
        """Learn from `data`. Choose on `data.valid`, or in a refit follow `run.choices`."""

    @abstractmethod
    def score_items(self, users: Users) -> Array:
        """[batch, n_items] finite float32 scores, which order each user's list. The caller may overwrite them."""

    def score_candidates(self, users: Users, items: Array) -> Array:
        """[batch, places]: the scores of `items` [batch, places]. Override it where that is cheaper than all."""
        return _at(self.score_items, users, items)

    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        """Each user's best allowed items, in min(k, n_items) places. Override it to use an index or a shortlist."""
        return Lists.stacked([allowed[span].best(self.score_items(users[span]), k) for span in users.dense_batches()])

    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        """[n] click scores of `items[j]` for the user at `positions[j]`, comparable between users."""
        return pairs_of(self.score_items, users, positions, items)

    @abstractmethod
    def state(self) -> State:
        """The arrays that scoring needs, besides the graph, the choices and the sub-models."""

    @abstractmethod
    def restore(self, state: State, graph: Graph) -> None:
        """Undo `state`, on the CPU. `choices` and `submodels` are already in place."""

    def graph_scores(self, users: Users) -> Array:
        """[batch, n_items]: the share of `score_items` that graph facts carry. The rest is collaborative."""
        return np.zeros((len(users), users.n_items), np.float32)

    def graph_candidates(self, users: Users, items: Array) -> Array:
        """[batch, places]: `graph_scores` of `items` [batch, places]."""
        if type(self).graph_scores is Model.graph_scores:
            return np.zeros(items.shape, np.float32)
        return _at(self.graph_scores, users, items)

    def relation_weights(self, user: Users) -> Array | None:
        """[n_relations]: how much one user weighs each of the graph's relations, if the model knows."""
        return None


def pairs_of(score: Callable[[Users], Array], users: Users, positions: Array, items: Array) -> Array:
    """`score(users)[positions, items]`, in bounded memory."""
    scores = np.empty(len(items), np.float32)
    for span in users.dense_batches():
        places = np.flatnonzero((positions >= span.start) & (positions < span.stop))
        scores[places] = score(users[span])[positions[places] - span.start, items[places]]
    return scores


def pairs_as_candidates(
    score: Callable[[Users, Array], Array], users: Users, positions: Array, items: Array, *shape: int
) -> Array:
    """`Model.score_pairs` from `score`, which is as `Model.score_candidates`. A pair's value may have a `shape`.

    Users with about as many pairs share a call, so that one with very many pads few other rows.
    """
    scores, order = np.empty((len(items), *shape), np.float32), np.argsort(positions, kind="stable")
    counts = np.bincount(positions, minlength=len(users))
    sizes = np.where(counts > 0, np.log2(counts.clip(8)) // 2, 0)
    for size in np.unique(sizes[counts > 0]):
        rows, pairs = np.flatnonzero(sizes == size), order[sizes[positions[order]] == size]
        is_filled = np.arange(counts[rows].max()) < counts[rows, None]
        candidates = np.zeros(is_filled.shape, np.int64)
        candidates[is_filled] = items[pairs]
        scores[pairs] = score(users[rows], candidates)[is_filled]
    return scores


def _at(score: Callable[[Users], Array], users: Users, items: Array) -> Array:
    return np.concatenate([np.take_along_axis(score(users[span]), items[span], 1) for span in users.dense_batches()])
