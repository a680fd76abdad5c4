"""What became of the data: the funnel, the links and the graph."""

from collections.abc import Mapping

import numpy as np
import pandas as pd

from kgrec.assets.linking.status import Status
from kgrec.assets.reporting.page import Headline, Section
from kgrec.assets.reporting.table import COUNT, FIGURE, SHARE, Column, Table
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.tables import read_table
from kgrec.assets.views import funnel
from kgrec.models.data.dataset import Dataset, Part

LISTED = 10
ITEM, TITLE, POSITIVES = Column("item", "Item"), Column("title", "Title"), Column("positives", "Positives", COUNT)


def funnel_section(store: Store, outputs: Mapping[str, Output], dataset: Dataset, counts: Mapping[str, int]) -> Section:
    """`counts` are a model asset's, which has those of the protocol."""
    columns = [
        Column("asset", "Asset"),
        Column("rows_in", "Rows in", COUNT),
        Column("rows_out", "Rows out", COUNT),
        Column("dropped", "Dropped, and why"),
    ]
    stages = Table("funnel", "Rows through each stage", columns, funnel(store, outputs).to_pylist())
    rows = []
    for part in Part:
        pairs = dataset.holdout(part).pairs if dataset.traits.sequential and part != Part.TRAIN else dataset.pairs(part)
        users, positives = np.count_nonzero(np.bincount(pairs.users)), int(pairs.labels.sum())
        rows.append(
            {
                "part": part.name.lower(),
                "users": int(users),
                "positives": positives,
                "negatives": len(pairs) - positives,
            }
        )
    columns = [
        Column("part", "Part"),
        Column("users", "Users", COUNT),
        POSITIVES,
        Column("negatives", "Negatives", COUNT),
    ]
    note = "The gate is a quarter of validation that fits nothing, and only picks the champion. " + " ".join(
        f"{key.capitalize()}: {counts[key]:,}."
        for key in ("users with no training positive, left out", "test positives that no list could hold")
    )
    return Section("Data funnel", [stages, Table("parts", "The split", columns, rows, note)])


def read_links(links: Output, dataset: Dataset) -> pd.DataFrame:
    """One row per item, with its training positives, the most liked first."""
    rows = read_table(links.folder, "links").to_pandas().drop_duplicates("item")
    positives = pd.Series(dataset.training.item_counts, dataset.catalogue.items.ids)
    rows["positives"] = positives.reindex(rows["item"], fill_value=0).to_numpy()
    rows["is_linked"] = (rows["entity"].fillna("") != "") & (rows["status"] != Status.NOT_IN_GRAPH)
    return rows.sort_values(["positives", "item"], ascending=[False, True])


def links_headline(links: pd.DataFrame) -> Headline:
    linked = links[links["is_linked"]]
    share = linked["positives"].sum() / links["positives"].sum()
    detail = f"{len(linked):,} of {len(links):,} items, with {share:.1%} of the training positives."
    return Headline("Items linked to the graph", f"{len(linked) / len(links):.1%}", detail)


def links_section(links: pd.DataFrame) -> Section:
    statuses = links.groupby("status")["positives"].agg(items="size", positives="sum").reset_index()
    statuses["of_items"] = statuses["items"] / len(links)
    statuses["of_positives"] = statuses["positives"] / links["positives"].sum()
    by_status = _table(
        "link-statuses",
        "Items by status",
        [
            Column("status", "Status"),
            Column("items", "Items", COUNT),
            Column("of_items", "Share of items", SHARE),
            Column("of_positives", "Share of training positives", SHARE),
        ],
        statuses.sort_values("items", ascending=False),
    )
    doubtful = _table(
        "doubtful-links",
        "The least certain title matches",
        [
            ITEM,
            TITLE,
            Column("name", "Linked to"),
            Column("score", "Score", ".2f"),
            Column("runner_up_name", "Runner-up"),
        ],
        links[links["status"] == Status.MATCHED].nsmallest(LISTED, "score"),
    )
    missing = _table(
        "unlinked-items",
        "The most liked items without an entity",
        [ITEM, TITLE, POSITIVES, Column("status", "Status"), Column("runner_up_name", "Nearest entity")],
        links[~links["is_linked"] & (links["status"] != Status.NO_GRAPH) & (links["positives"] > 0)].head(LISTED),
    )
    lead = "A row in the link table corrects any item's link."
    return Section("Link quality", [table for table in (by_status, doubtful, missing) if table.rows], lead)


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
    commonest = _table(
        "relations",
        "The commonest relations",
        [
            Column("name", "Relation"),
            Column("edges", "Edges", COUNT),
            Column("tails", "Distinct tails", COUNT),
            Column("items", "Items that have it", SHARE),
        ],
        relations,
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
            if name.startswith("embeddings-")
        ],
        "Filtered ranks of held-out facts. A graph that is too small to hold any out has none.",
    )
    lead = f"Edges: {len(graph.triples):,}. Relations: {graph.n_relations:,}. Nodes, items included: {graph.n_nodes:,}."
    return Section("The graph", [table for table in (commonest, embeddings) if table.rows], lead)


def _table(name: str, title: str, columns: list[Column], rows: pd.DataFrame) -> Table:
    records = rows[[column.key for column in columns]].to_dict("records")
    return Table(name, title, columns, [{str(key): value for key, value in row.items()} for row in records])
