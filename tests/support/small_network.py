"""The smallest model on the neural training loop."""

import torch

from kgrec.models.training.network import Network
from kgrec.models.training.neural_model import NeuralModel
from kgrec.models.training.settings import TrainingSettings
from kgrec.models.training.tensors import table


class FactorSettings(TrainingSettings):
    dropout: float = 0.1


class FactorNetwork(Network):
    def __init__(self, graph, n_users, dropout):
        super().__init__()
        self.dropout = dropout
        self.users, self.items = table(n_users, 8), table(graph.n_items, 8)
        self.scale = torch.nn.Parameter(torch.ones(8))
        self.unused = table(2, 8)
        self.register_buffer("settled", torch.empty(0))

    def forward(self, batch):
        users = torch.nn.functional.dropout(self.users(batch.users), self.dropout)
        return batch.inner_products(users * self.scale, self.items)

    def settle(self, random):
        self.settled = self.users.weight * self.scale

    def score_items(self, users):
        return self.settled[users.rows.astype(int)] @ self.items.weight.T


class Factors(NeuralModel):
    name = "factors"
    Settings = FactorSettings

    def build(self, graph, n_users):
        return FactorNetwork(graph, n_users, self.settings.dropout)


def factors(**settings):
    return Factors(FactorSettings(**{"epochs": 8, "learning_rate": 0.03, **settings}))
