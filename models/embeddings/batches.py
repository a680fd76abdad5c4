"""One epoch's triples, in blocks that share a relation, so that TransR needs one matrix for a block."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from kgrec.models.arrays import Array
from kgrec.models.embeddings.answers import degrees, true_answers
from kgrec.models.embeddings.blocks import BLOCK, block_slots
from kgrec.models.embeddings.kernels import flag_answers
from kgrec.models.embeddings.settings import EmbeddingSettings


class Batch(NamedTuple):
    """Each triple is a question: from its anchor, along the relation or against it, to its target."""

    relations: Tensor
    """[blocks]."""
    directions: Tensor
    """[blocks, 1, 1]: 1 where the targets are tails, -1 where they are heads."""
    anchors: Tensor
    """[blocks, BLOCK]."""
    targets: Tensor
    """[blocks, BLOCK]."""
    negatives: Tensor
    """[blocks, groups * negatives]. A block is cut into groups, and the triples of one share their negatives."""
    weights: Tensor
    """[blocks, BLOCK]: 1, or 0 for the padding after a relation's last triple."""
    is_true: Tensor
    """[blocks * BLOCK, negatives]: where a corrupted triple is known to be true, and so is no negative."""


class Sampler:
    """Replaces each triple's head or tail, by a coin, with uniform draws from the nodes that have an edge."""

    def __init__(self, triples: Array, n_nodes: int, settings: EmbeddingSettings) -> None:
        self.triples, self.settings = triples, settings
        self.nodes = np.flatnonzero(degrees(triples, n_nodes))
        self.answers = true_answers(triples, triples, n_nodes) if settings.filter_negatives else None
        self._marks = np.full(n_nodes, -1)

    def epoch(self, random: np.random.Generator, device: torch.device) -> Iterator[Batch]:
        settings = self.settings
        kinds = 2 * self.triples[:, 1] + random.integers(2, size=len(self.triples))
        blocks, weights = _blocks(kinds, random)
        # No more triples share negatives than there are negatives, so with one each triple has its own.
        groups = BLOCK // min(BLOCK, 2 ** int(np.log2(settings.negatives)))
        per_step = max(1, settings.batch_size // BLOCK)
        for start in range(0, len(blocks), per_step):
            places = blocks[start : start + per_step]
            relations, backwards = np.divmod(kinds[places[:, :1]], 2)  # [blocks, 1] each
            drawn = self.nodes[random.integers(len(self.nodes), size=(len(places) * groups, settings.negatives))]
            arrays = (
                relations[:, 0],
                (1 - 2 * backwards[:, None]).astype(np.float32),
                self.triples[places, 2 * backwards],
                self.triples[places, 2 - 2 * backwards],
                drawn.reshape(len(places), -1),
                weights[start : start + per_step],
                self._true_among(drawn, places, backwards).reshape(places.size, -1),
            )
            yield Batch(*(torch.from_numpy(array).to(device) for array in arrays))

    def _true_among(self, drawn: Array, places: Array, backwards: Array) -> Array:
        flags = np.zeros((len(drawn), places.size // len(drawn), drawn.shape[1]), bool)
        if self.answers is not None:
            rows, matrix = self.answers
            questions = rows[places, backwards].reshape(len(drawn), -1)
            flag_answers(matrix.indptr, matrix.indices, questions, drawn, self._marks, flags)
        return flags


def _blocks(kinds: Array, random: np.random.Generator) -> tuple[Array, Array]:
    """[blocks, BLOCK] positions in `kinds`, of one kind in a block and otherwise at random, and their weights."""
    shuffled = random.permutation(len(kinds))
    slots, block_kinds = block_slots(kinds[shuffled])
    packed = np.full(len(block_kinds) * BLOCK, -1)
    packed[slots] = shuffled
    blocks = packed.reshape(-1, BLOCK)[random.permutation(len(block_kinds))]
    return np.where(blocks < 0, blocks[:, :1], blocks), (blocks >= 0).astype(np.float32)
