"""TransE and TransR: their vectors and one step of training."""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import normalize

from kgrec.models.embeddings.batches import Batch
from kgrec.models.embeddings.losses import triple_losses
from kgrec.models.embeddings.operations import adagrad_step, distances
from kgrec.models.embeddings.settings import EmbeddingSettings

FAR = 1e9
"""A distance at which a negative costs nothing."""


class AdagradTable:
    """Rows that learn by Adagrad. A step costs as much as the rows in it, whatever the table's size."""

    def __init__(self, values: Tensor, unit: bool = False) -> None:
        self.values = values  # [rows, width]
        self.squares = values.new_full((len(values),), 1e-2)
        self.unit = unit
        self._lent: list[tuple[Tensor, Tensor]] = []

    def lend(self, rows: Tensor) -> Tensor:
        """[rows.numel(), width] copies, whose gradients the next `step` applies."""
        rows = rows.flatten()
        copies = self.values.index_select(0, rows).requires_grad_()
        self._lent.append((rows, copies))
        return copies

    def step(self, rate: float) -> None:
        for rows, copies in self._lent:
            assert copies.grad is not None
            adagrad_step(self.values, self.squares, rows, copies.grad, rate, self.unit)
        self._lent.clear()


@dataclass(eq=False)
class Translation:
    """d(h, r, t) = ||h M_r + r - t M_r||, small for a true triple.

    Without the matrices this is TransE (Bordes et al., NeurIPS 2013); with them, TransR (Lin et al., AAAI 2015).
    """

    settings: EmbeddingSettings
    nodes: AdagradTable
    relations: AdagradTable
    matrices: AdagradTable | None = None

    @classmethod
    def transe(
        cls,
        n_nodes: int,
        n_relations: int,
        settings: EmbeddingSettings,
        random: np.random.Generator,
        device: torch.device,
    ) -> "Translation":
        def directions(count: int) -> Tensor:
            values = torch.from_numpy(random.random((count, settings.dim), np.float32)).sub_(0.5)
            return normalize(values, out=values).to(device)

        return cls(
            settings, AdagradTable(directions(n_nodes), settings.unit_norm), AdagradTable(directions(n_relations))
        )

    def to_transr(self) -> "Translation":
        """TransR with identity matrices, so that it starts at this model's distances. The vectors are shared."""
        identity = torch.eye(self.settings.dim, device=self.device).flatten()
        return Translation(
            self.settings, self.nodes, self.relations, AdagradTable(identity.repeat(len(self.relations.values), 1))
        )

    @property
    def device(self) -> torch.device:
        return self.nodes.values.device

    def loss(self, batch: Batch) -> Tensor:
        """The batch's summed loss."""
        settings, blocks, dim = self.settings, len(batch.relations), self.settings.dim
        ends = [self.nodes.lend(rows).view(blocks, -1, dim) for rows in (batch.anchors, batch.targets, batch.negatives)]
        if self.matrices is not None:
            matrices = self.matrices.lend(batch.relations).view(blocks, dim, dim)
            ends = [vectors @ matrices for vectors in ends]
        anchors, targets, negatives = ends
        queries = anchors + batch.directions * self.relations.lend(batch.relations)[:, None]
        negatives = negatives.view(-1, settings.negatives, dim)  # [groups, negatives, dim]
        true = distances(queries.view(-1, 1, dim), targets.view(-1, 1, dim), settings.norm).view(-1, 1)
        false = distances(queries.view(len(negatives), -1, dim), negatives, settings.norm).view(len(true), -1)
        return triple_losses(true, false.masked_fill(batch.is_true, FAR), settings) @ batch.weights.flatten()

    def learn(self, batch: Batch, rate: float) -> Tensor:
        """Take one step, and return the loss before it."""
        loss = self.loss(batch)
        loss.backward()
        for table in (self.nodes, self.relations, self.matrices):
            if table is not None:
                table.step(rate)
        return loss.detach()

    def nodes_for(self, relation: int) -> Tensor:
        """[n_nodes, dim]: the nodes in one relation's space."""
        if self.matrices is None:
            return self.nodes.values
        return self.nodes.values @ self.matrices.values[relation].view(self.settings.dim, -1)
