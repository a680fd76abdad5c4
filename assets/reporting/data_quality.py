"""What became of the data: the funnel and the graph."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kgrec.assets.reporting.page import Headline, Section
from kgrec.assets.reporting.table import COUNT, FIGURE, SHARE, Column, Table, records
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.views import funnel
from kgrec.models.data.dataset import Dataset

LISTED = 10


def funnel_section(store: Store, outputs: Mapping[str, Output]) -> Section:
    columns = [
        Column("asset", "Asset"),
        Column("rows_in", "Rows in", COUNT),
        Column("rows_out", "Rows out", COUNT),
        Column("dropped", "Dropped, and why"),
    ]
    note = "A stage may also add rows, as splits adds the sampled negatives."
    stages = Table("funnel", "Rows through each stage", columns, funnel(store, outputs).to_pylist(), note)
    return Section("Data funnel", [stages])


def facts_headline(dataset: Dataset) -> Headline:
    """Facts come from a linked entity, or from the catalogue's own columns."""
    graph, counts = dataset.catalogue.graph, dataset.training.item_counts
    has_facts = np.isin(np.arange(graph.n_items), graph.triples[:, ::2])
    share = counts[has_facts].sum() / counts.sum()
    detail = f"{has_facts.sum():,} of {graph.n_items:,} items, with {share:.1%} of the training positives."
    return Headline("Items with facts in the graph", f"{has_facts.mean():.1%}", detail)


def graph_section(dataset: Dataset, outputs: Mapping[str, Output]) -> Section:
    graph, names = dataset.catalogue.graph, dataset.catalogue.relations
    triples = pd.DataFrame(graph.triples, columns=["head", "relation", "tail"])
    triples["item"] = triples["head"].where(triples["head"] < graph.n_items)
    relations = triples.groupby("relation").agg(
        edges=("tail", "size"), tails=("tail", "nunique"), items=("item", "nunique")
    )
    relations = relations.nlargest(LISTED, "edges")
    relations = relations.assign(
        name=[names[number] for number in relations.index], items=relations["items"] / graph.n_items
    )
    commonest = Table(
        "relations",
        "The commonest relations",
        [
            Column("name", "Relation"),
            Column("edges", "Edges", COUNT),
            Column("tails", "Distinct tails", COUNT),
            Column("items", "Items that have it", SHARE),
        ],
        records(relations),
    )
    embeddings = Table(
        "embeddings",
        "Link prediction by the embeddings",
        [
            Column("asset", "Asset"),
            Column("mrr", "MRR", FIGURE),
            *(Column(f"hits_at_{k}", f"Hits@{k}", FIGURE) for k in (1, 3, 10)),
            Column("seconds", "Fitting (s)", ",.2f"),
        ],
        [
            {**output.summary.counts, "asset": name, "seconds": output.seconds}
            for name, output in outputs.items()
            if name.startswith("embeddings-") and output.summary.rows_out  # One that no model reads is not trained.
        ],
        "Filtered ranks of held-out facts. A graph that is too small to hold any out has none.",
    )
    lead = f"Edges: {len(graph.triples):,}. Relations: {graph.n_relations:,}. Nodes, items included: {graph.n_nodes:,}."
    return Section("The graph", [table for table in (commonest, embeddings) if table.rows], lead)
