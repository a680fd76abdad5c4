"""`NeuralModel`: the `Model` that trains a `Network`.

A new neural recommender is three small classes::

    class MfSettings(TrainingSettings):        # Redeclare a field to change its default.
        dim: PositiveInt = 64

    class MfNetwork(Network):
        def __init__(self, settings, graph, n_users):
            super().__init__()
            self.users, self.items = table(n_users, settings.dim), table(graph.n_items, settings.dim)

        def forward(self, batch):              # Or score `batch.candidates` pair by pair.
            return batch.inner_products(self.users(batch.users), self.items)

        def score_items(self, users):          # `users.rows` is -1 for a newcomer.
            return sparse_product(users.history, self.items.weight) @ self.items.weight.T

    class Mf(NeuralModel[MfSettings, MfNetwork]):
        name, Settings = "mf", MfSettings

        def build(self, graph, n_users):
            return MfNetwork(self.settings, graph, n_users)

A fit calls `build` and `prepare`; in each epoch `begin_epoch`, then `forward` and `auxiliary_loss`
for each batch, then `settle` and the scoring methods for validation; and at the end `settle` on the best
epoch's weights. Loading a saved model calls `build` and fills in the parameters and persistent buffers.

The base does the rest: negatives, losses, the item bias, the optimiser, stopping, the refit, checkpoints,
devices, several processes and saving. torch's own generator is seeded throughout, so networks may draw from it.
Calling a `table` gives sparse gradients and a step whose cost follows the batch; using its `weight` whole
gives dense ones. A network whose scores are inner products gives `item_side` and `user_side`, and so gets an index.
"""

from abc import abstractmethod
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from threading import Lock
from typing import ClassVar, Generic, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from kgrec.models.arrays import Array, State, as_pairs
from kgrec.models.contract import Model, Run
from kgrec.models.data import TrainingData, Users
from kgrec.models.data.queries import Allowed, Lists
from kgrec.models.errors import KgrecError
from kgrec.models.graph import Graph
from kgrec.models.numerics.index import VectorIndex, is_large
from kgrec.models.training.batches import Appetite, Batch
from kgrec.models.training.devices import choose_device
from kgrec.models.training.loop import Loop
from kgrec.models.training.losses import LOSSES, softmax_loss
from kgrec.models.training.network import Network, load_tensors
from kgrec.models.training.processes import process_group_for
from kgrec.models.training.settings import Loss, TrainingSettings
from kgrec.models.training.tensors import indices, table
from kgrec.models.training.warm_start import Seen, carry_rows

S = TypeVar("S", bound=TrainingSettings)
N = TypeVar("N", bound=Network)

_indexing = Lock()


@contextmanager
def denormals_as_zero() -> Iterator[None]:
    """L2 drives unused weights towards zero, through numbers so small that a CPU multiplies them very slowly."""
    torch.set_flush_denormal(True)
    try:
        yield
    finally:
        torch.set_flush_denormal(False)


def _popularity(counts: Array) -> Tensor:
    logs = np.log(counts + 1.0)
    return torch.from_numpy(logs - logs.mean())


class NeuralModel(Model[S], Generic[S, N]):
    ranking_loss: ClassVar[Loss] = "softmax"
    """What `loss = "auto"` means under a ranking objective. A network that scores pair by pair wants "bpr"."""
    own_negatives: ClassVar[int] = 1
    """What `n_negatives = "auto"` means where a batch does not share them."""
    steps_per_epoch: ClassVar[int] = 32
    """What `batch_size = "auto"` aims for. A network whose step covers the whole graph wants fewer."""
    largest_batch: ClassVar[int] = 4096
    """The most that `batch_size = "auto"` gives."""
    row_budget: ClassVar[int] = 20_000_000
    """`epochs = "auto"` ends once this many rows are trained on. A slow network wants fewer."""
    averaged_share: ClassVar[float] = 0
    """Unless `patience = 0`, what is scored is the running average of the weights over this share of the steps."""
    warm_starts: ClassVar[bool] = False
    """Whether the network has `continue_from`."""

    seen: Seen | None = None
    network: N
    bias: nn.Embedding | None
    weights: nn.ModuleDict
    """The network and the bias together."""

    @abstractmethod
    def build(self, graph: Graph, n_users: int) -> N:
        """An untrained network on the CPU. Loading calls it too, so leave costly work to `Network.prepare`."""

    def appetite(self, data: TrainingData) -> Appetite:
        return Appetite(self.own_negatives)

    def affordable_rows(self, loss: Loss) -> int:
        return self.row_budget

    def can_be_continued(self) -> bool:
        return self.seen is not None

    def fit(self, data: TrainingData, run: Run) -> None:
        with torch.random.fork_rng(devices=[]), denormals_as_zero(), process_group_for(self, data, run) as group:
            epochs = self.start(data, run).train(group)
        self.network.finish()
        self.choices = {"epochs": epochs, **(run.choices or {})}
        self.seen = Seen.of(data) if self.warm_starts and self.settings.negatives == "fresh" else None

    @torch.no_grad()
    def start(self, data: TrainingData, run: Run) -> Loop:
        """Make the untrained network, or a copy of the twin's, and the loop that trains it."""
        if not data.positives.nnz:
            raise KgrecError(f"{self.name} has no training positive to learn from. Lower the rating threshold.")
        torch.manual_seed(run.seed)
        self._assemble(data.graph, data.n_users)
        if self.bias is not None:
            self.bias.weight[:, 0] = _popularity(data.item_counts)
        self.weights.to(choose_device(run.device))
        self.network.prepare(data, run)
        twin = run.twin
        if not isinstance(twin, NeuralModel) or twin.seen is None:
            return Loop(self, data, run)

        news = twin.seen.news(data, run.renumbering)
        self.network.continue_from(twin.network, data, run, news)
        if self.bias is not None and twin.bias is not None:
            # A bias keeps what it has learnt beyond the item's popularity.
            places = np.arange(data.n_items) if run.renumbering is None else run.renumbering.items
            self.bias.weight[:, 0] = before = _popularity(news.counts_before)
            carry_rows(self.bias.weight, twin.bias.weight, np.where(news.first_liked, -1, places))
            self.bias.weight[:, 0] += (_popularity(news.counts) - before).to(self.bias.weight)
        return Loop(self, data, run, data.events.matrix(data.n_items, news.events).data > 0)

    def training_loss(self, batch: Batch, loss: Loss) -> Tensor:
        if not len(batch.shared):
            scores = self.network(batch)
            return LOSSES[loss](scores if self.bias is None else scores + self.bias(batch.items)[..., 0], batch)
        own, shared = self.network.own_and_shared(batch)
        items = torch.cat([batch.items[:, 0], batch.shared])
        biases = own.new_zeros(len(items)) if self.bias is None else self.bias(items)[:, 0]
        return softmax_loss(own[:, 0] + biases[: len(own)], shared, biases[len(own) :], batch)

    @torch.no_grad()
    def score_items(self, users: Users) -> Array:
        scores = self.network.score_items(users)
        if self.bias is not None:
            scores += self.bias.weight.T
        return scores.contiguous().numpy(force=True)

    @torch.no_grad()
    def score_pairs(self, users: Users, positions: Array, items: Array) -> Array:
        scores = self.network.score_pairs(users, positions, items)
        if self.bias is not None:
            scores = scores + self.bias(indices(items, scores.device))[:, 0]
        return scores.numpy(force=True)

    @torch.no_grad()
    def score_candidates(self, users: Users, items: Array) -> Array:
        if not items.size:
            return np.zeros(items.shape, np.float32)
        if (index := self._index(users.n_items)) is None:
            return self.score_pairs(users, *as_pairs(items % users.n_items)).reshape(items.shape)
        queries, rest = self._queries(users)
        scores = index.products(queries, items)
        return scores if rest is None else scores + rest(np.arange(len(users)), items).numpy(force=True)

    @torch.no_grad()
    def retrieve(self, users: Users, k: int, allowed: Allowed) -> Lists:
        is_on_card = self.network.device.type != "cpu" and not is_large(users.n_items)
        if is_on_card or (index := self._index(users.n_items)) is None:
            return super().retrieve(users, k, allowed)
        queries, rest = self._queries(users)
        if rest is None:
            return allowed.best_products(index, queries, k)

        def shortlist(rows: Array, width: int) -> tuple[Array, Array, Array]:
            """An item beyond it is taken to gain no more from `rest` than the most that one in it does."""
            items, products = allowed[rows].best_products(index, queries[rows], width)
            gains = rest(rows, items).numpy(force=True)
            return items, products + gains, products[:, -1] + gains.max(1)

        return allowed.best_of_shortlists(shortlist, k)

    def _index(self, n_items: int) -> VectorIndex | None:
        with _indexing:
            if self.network.index is None and (vectors := self.network.item_side()) is not None:
                vectors = vectors if self.bias is None else torch.cat([vectors, self.bias.weight], 1)
                typical = self._queries(Users.made_up(n_items))[0] if is_large(n_items) else None
                self.network.index = VectorIndex(vectors.numpy(force=True), typical)
        return self.network.index

    def _queries(self, users: Users) -> tuple[Array, Callable[[Array, Array], Tensor] | None]:
        vectors, rest = self.network.user_side(users)
        return (vectors if self.bias is None else nn.functional.pad(vectors, (0, 1), value=1)).numpy(force=True), rest

    def state(self) -> State:
        tensors = {name: tensor.numpy(force=True) for name, tensor in self.weights.state_dict().items()}
        return {"n_users": np.array(self.n_users), **tensors, **(self.seen.state() if self.seen else {})}

    def restore(self, state: State, graph: Graph) -> None:
        with torch.random.fork_rng(devices=[]):
            self._assemble(graph, int(state["n_users"]))
        load_tensors(self.weights, {name: torch.tensor(state[name]) for name in self.weights.state_dict()})
        self.seen = Seen.from_state(state)
        self.network.eval()

    def _assemble(self, graph: Graph, n_users: int) -> None:
        self.n_users = n_users
        self.network = self.build(graph, n_users)
        self.weights = nn.ModuleDict({"network": self.network})
        self.bias = None
        if self.settings.item_bias:
            self.weights["bias"] = self.bias = table(graph.n_items, 1, std=0)
