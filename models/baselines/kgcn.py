"""Knowledge graph convolutional networks."""

from typing import Any

from kgrec.models.baselines.layers.baseline import AS_PUBLISHED, COMMON_SPACE, Baseline
from kgrec.models.baselines.layers.convolution import ConvolutionNetwork, ConvolutionSettings
from kgrec.models.graph import Graph

PAPER_SETTINGS: dict[str, Any] = AS_PUBLISHED | {
    "resample": False,
    "loss": "bce",
    "dim": 16,
    "hops": 1,
    "neighbours": 8,
    "l2": 1e-4,
    "learning_rate": 5e-4,
    "batch_size": 128,
}


class Kgcn(Baseline[ConvolutionSettings, ConvolutionNetwork]):
    """score(u, i) = u . h_i, where each layer sets h = act(W (h + sum of softmax(u . r) * neighbour's h) + b).

    The activation is ReLU, and tanh in the last layer.

    Wang, Zhao, Xie, Li and Guo, "Knowledge Graph Convolutional Networks for Recommender Systems", WWW 2019.
    """

    name = "kgcn"
    Settings = ConvolutionSettings
    search_space = COMMON_SPACE | {"neighbours": (4, 8, 16), "n_negatives": (1, 4)}

    def build(self, graph: Graph, n_users: int) -> ConvolutionNetwork:
        return ConvolutionNetwork(self.settings, graph, n_users)
