"""Each compiled loop against its plain torch or numpy twin, on one thread. A loop that never reaches 1.5 should go."""

from collections.abc import Callable, Iterator
from functools import partial

import numpy as np
import pandas as pd
import torch
from torch import Tensor

from benchmarks.prkg_di_speed import cpu_seconds
from benchmarks.recbole_peer import restart_on_one_thread
from kgrec.models.arrays import Array, entry_rows, sparse_matrix
from kgrec.models.embeddings import operations
from kgrec.models.embeddings.kernels import flag_answers
from kgrec.models.numerics import products
from kgrec.models.numerics.neighbours import rating_neighbours
from kgrec.models.numerics.topk import best_items
from kgrec.models.numerics.weights import row_spans
from kgrec.models.prkg import compiled, layout, sampling
from kgrec.models.prkg.bags import AttendedPairs, Bags, RelationSums
from kgrec.models.training import optimiser
from kgrec.models.training.tensors import distinct

Job = Callable[[], object]
Cases = Iterator[tuple[str, Job, Job]]

TARGET, REPEATS = 1.5, 5
NODES, PAIRS, RELATIONS, DIM, BATCH, SET_SIZE = 20_000, 10_000, 50, 64, 2048, 32
ENTRIES = BATCH * SET_SIZE
OFFSETS = np.arange(0, ENTRIES + 1, SET_SIZE)
RANDOM = np.random.default_rng(0)


def numbers(limit: int, *shape: int) -> Array:
    """Skewed, as the use of items and entities is."""
    return (RANDOM.random(shape) ** 2 * limit).astype(np.int32)


def rows(limit: int, n: int) -> Tensor:
    return torch.from_numpy(numbers(limit, n)).long()


def weights(*shape: int) -> Tensor:
    return torch.randn(shape, requires_grad=True)


def both_ways(forward: Callable[..., Tensor], *arguments: object) -> Job:
    def job() -> None:
        result = forward(*arguments)
        result.backward(torch.ones_like(result))

    return job


def prkg_di_cases() -> Cases:
    table, pairs = weights(NODES, DIM), AttendedPairs(weights(PAIRS), rows(RELATIONS, PAIRS))
    entries = torch.from_numpy(OFFSETS), rows(NODES, ENTRIES).int(), torch.rand(ENTRIES)
    rest, affinity = (rows(PAIRS, ENTRIES).int(), pairs, True), weights(BATCH, RELATIONS)

    def compiled_means() -> Tensor:
        buffer = torch.zeros_like(table)
        bags = compiled.CompiledBags(*entries, compiled.Collected.apply(table, buffer), *rest, buffer=buffer)
        return bags.means(affinity)

    yield "weighted means", both_ways(compiled_means), both_ways(lambda: Bags(*entries, table, *rest).means(affinity))

    # Vectors of one number leave out the matrix products, which both forms hand to BLAS.
    slots = rows(512, BATCH).sort().values, rows(RELATIONS, BATCH), weights(BATCH, 1), torch.ones(512, RELATIONS)
    users = weights(BATCH, 1), weights(BATCH, RELATIONS)
    kinds = compiled.CompiledRelationSums, RelationSums
    yield "personalised sums", *(both_ways(kind(*slots)._numerators, *users) for kind in kinds)


def sampling_cases() -> Cases:
    starts, sources = np.r_[0, np.cumsum(1 + numbers(12, NODES))].astype(np.int32), numbers(NODES, ENTRIES)
    masses, shares, luck = np.ones(ENTRIES, np.float32), np.ones(NODES, np.float32), RANDOM.random(BATCH)

    def plain_sample() -> Array:
        link_masses, degrees = masses * shares[sources], starts[sources + 1] - starts[sources]
        ends = np.r_[0, np.cumsum(link_masses * degrees)]
        steps = np.diff(ends[OFFSETS])[:, None] / SET_SIZE
        draws = (ends[OFFSETS[:-1], None] + steps * (luck[:, None] + np.arange(SET_SIZE))).ravel()
        places = np.searchsorted(ends, draws, "right") - 1
        return starts[sources[places]] + ((draws - ends[places]) / link_masses[places]).astype(np.int32)

    yield (
        "sampling links",
        partial(sampling._follow, OFFSETS, sources, masses, starts, shares, SET_SIZE, luck),
        plain_sample,
    )
    yield "taking", partial(sampling._take, starts, sources), partial(starts.take, sources)
    edges = numbers(NODES, NODES, 2)
    yield "edges", partial(layout._edges, edges, sources), lambda: edges.take(sources, 0).T.copy()

    for n_nodes in (NODES, 1_000_000):
        nodes, numbering = numbers(n_nodes, ENTRIES), layout.Numbering(n_nodes)
        yield f"renumbering, {n_nodes:,} nodes", partial(renumber, nodes, numbering), partial(plain_renumber, nodes)


def renumber(nodes: Array, numbering: layout.Numbering) -> Array:
    return numbering.renumber([nodes.copy()])


def plain_renumber(nodes: Array) -> tuple[Tensor, Tensor]:
    return distinct(torch.from_numpy(nodes).long(), nodes.max() + 1)


def optimiser_cases() -> Cases:
    state, touched = [torch.rand(NODES, DIM) for _ in range(3)], rows(NODES, NODES).unique()
    step = touched, torch.randn(len(touched), DIM), torch.rand(len(touched)), optimiser.Constants(0.1, 1e-3, 1e-3, 1e-8)
    yield "Adam", *(partial(each, state, *step) for each in (optimiser.update_rows_on_cpu, optimiser.update_rows))
    arguments = torch.randn(NODES, DIM), torch.ones(NODES), rows(NODES, BATCH), torch.randn(BATCH, DIM), 0.1, True
    yield (
        "Adagrad",
        *(partial(each, *arguments) for each in (operations.adagrad_step, operations.portable_adagrad_step)),
    )


def embedding_cases() -> Cases:
    for norm in (1, 2):
        for group in (1, 32):
            ends = weights(BATCH // group, group, 200), weights(BATCH // group, group, 200)
            twins = operations.distances, torch.cdist
            yield f"L{norm} distances, {group} negatives", *(both_ways(each, *ends, norm) for each in twins)

    answers = sparse_matrix(numbers(NODES, ENTRIES), numbers(NODES, ENTRIES), (NODES, NODES))
    questions, drawn = numbers(NODES, BATCH // 32, 32), numbers(NODES, BATCH // 32, 32)
    marks, flags = np.full(NODES, -1), np.empty((BATCH // 32, 32, 32), bool)
    yield (
        "flagging true triples",
        partial(flag_answers, answers.indptr, answers.indices, questions, drawn, marks, flags),
        lambda: answers[questions.repeat(32), np.tile(drawn, 32).ravel()],
    )


def neighbour_cases() -> Cases:
    ratings = sparse_matrix(numbers(2000, ENTRIES), numbers(4000, ENTRIES), (2000, 4000))

    def plain() -> None:
        marks = sparse_matrix(entry_rows(ratings), ratings.indices, ratings.shape)
        by_item, marks_by_item = ratings.T.tocsr(), marks.T.tocsr()
        for span in row_spans(ratings.shape[1]):
            counts = (marks_by_item[span] @ marks).toarray()
            best_items((by_item[span] @ ratings).toarray() * counts / (counts + 10), 20)

    yield "rating neighbours", partial(rating_neighbours, ratings, 20, 10), plain


def product_cases() -> Cases:
    histories = sparse_matrix(numbers(128, 8000), numbers(NODES, 8000), (128, NODES))
    table = sparse_matrix(np.arange(NODES).repeat(100), RANDOM.integers(NODES, size=100 * NODES), (NODES, NODES))
    places, chosen = np.arange(128)[:, None], numbers(NODES, 128, 30)
    yield "dense product", partial(products.dense_product, histories, table), lambda: (histories @ table).toarray()
    yield (
        "product at chosen items",
        partial(products.product_at, histories, table, chosen),
        lambda: (histories @ table).toarray()[places, chosen],
    )
    yield (
        "inner products of sparse rows",
        partial(products.inner_products, histories, table, chosen),
        lambda: histories[places.repeat(30)].multiply(table[chosen.ravel()]).sum(1),
    )
    yield (
        "strongest of a product",
        partial(products.strongest_product, histories, table, 100),
        lambda: np.argpartition(-(histories @ table).toarray(), 100),
    )


def main() -> None:
    restart_on_one_thread()
    table = []
    for cases in (prkg_di_cases, sampling_cases, optimiser_cases, embedding_cases, neighbour_cases, product_cases):
        for name, *jobs in cases():
            ours, plain = (1000 * min(cpu_seconds(job) for _ in range(REPEATS)) for job in jobs)
            table.append({"kernel": name, "CPU ms": ours, "plain": plain, "ratio": plain / ours, "target": TARGET})
    print(pd.DataFrame(table).to_string(index=False, float_format="{:.2f}".format))


if __name__ == "__main__":
    main()
