"""Reading the stored tables into the dense arrays that models take."""

from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from kgrec.assets.linking.status import Status
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.tables import ITEM_COLUMNS, read_table, read_traits, table_batches, table_path
from kgrec.models.arrays import Array
from kgrec.models.data import LogTraits, Pairs
from kgrec.models.data.catalogue import Catalogue, build_catalogue
from kgrec.models.data.dataset import ANONYMOUS, LOW_RATING, Dataset, Details, Part, build_dataset, label_weights
from kgrec.models.data.interactions import filled
from kgrec.models.errors import KgrecError
from kgrec.models.system.memory import release_memory

GRAPH_INPUTS = ("links", "triples")
DATASET_INPUTS = (*GRAPH_INPUTS, "catalogue", "splits")
UNDATED = np.iinfo(np.int64).min
"""Such a row counts as the oldest."""
PART_NAMES = pa.array([part.name.lower() for part in Part])


def load_catalogue(inputs: Inputs, keep_unlinked: bool) -> Catalogue:
    links = read_table(inputs["links"], "links", ["item", "entity", "status", "title", "name"]).to_pandas()
    triples = read_table(inputs["triples"], "triples").to_pandas()
    if not keep_unlinked:
        links = links[links["entity"].fillna("") != ""]
        triples = triples[~triples["head_is_item"] | triples["head"].isin(links["item"])]
    # Items that share an unknown entity, perhaps a placeholder such as "TBD", are no editions of one work.
    links = links.assign(entity=links["entity"].mask(links["status"] == Status.NOT_IN_GRAPH, ""))
    return build_catalogue(links, triples, read_table(inputs["triples"], "entities").to_pandas())


def load_dataset(inputs: Inputs, keep_unlinked: bool, most_test_users: int | None = None) -> Dataset:
    """Ids become numbers batch by batch, so the rows are never all in memory as text."""
    catalogue, traits = load_catalogue(inputs, keep_unlinked), read_traits(inputs["splits"])
    item_ids = pa.array(catalogue.items.ids, pa.string())
    if (path := table_path(inputs["catalogue"], ITEM_COLUMNS)).exists():
        attributes = pq.ParquetFile(path).read()
        catalogue = replace(catalogue, attributes=attributes.take(pc.index_in(item_ids, attributes["item"])))

    user_numbers: dict[str, int] = {}
    pieces = [
        _columns(batch, user_numbers, item_ids, traits)
        for table in ("splits", "low_ratings")
        for batch in table_batches(inputs["splits"], table)
    ]
    rows = {name: _joined([piece.pop(name) for piece in pieces]) for name in list(pieces[0])}
    release_memory()
    if (undated := rows["times"] == UNDATED).any():
        rows["times"] = np.where(undated, rows["times"][~undated].min(), rows["times"])
    pairs = Pairs(rows["users"], rows["items"], rows["labels"])
    details = Details(rows["times"], rows["events"], rows["weights"], rows["quantities"])
    lines = rows["lines"] if traits.split == "leave-last-out" else None
    dataset = build_dataset(
        list(user_numbers), catalogue, pairs, rows["ratings"], rows["parts"], details, traits, lines
    )
    del rows, pairs, details, lines
    dataset = replace(dataset, most_test_users=most_test_users)
    _require_enough_rows(dataset)
    return dataset


def _columns(
    batch: pa.RecordBatch, user_numbers: dict[str, int], item_ids: pa.Array, traits: LogTraits
) -> dict[str, Array]:
    def numbers(column: pa.Array, absent: float, kind: type) -> Array:
        return column.fill_null(absent).to_numpy(zero_copy_only=False).astype(kind)

    users = batch["user"].dictionary_encode()
    known = [user_numbers.setdefault(user, len(user_numbers)) for user in users.dictionary.to_pylist()]
    has_labels = "label" in batch.schema.names
    labels = numbers(batch["label"], 0, np.int8) if has_labels else np.full(len(batch), LOW_RATING, np.int8)
    ratings, weights = (numbers(batch[name], np.nan, np.float32) for name in ("rating", "weight"))
    parts = numbers(pc.index_in(batch["part"], PART_NAMES), 0, np.int8)
    parts[numbers(batch["gate"], False, bool)] = Part.GATE
    columns = {
        "users": np.array([*known, ANONYMOUS], np.int32)[numbers(users.indices, -1, np.int32)],
        "items": numbers(pc.index_in(batch["item"], item_ids), 0, np.int32),
        "labels": labels,
        "ratings": ratings,
        "parts": parts,
        "times": numbers(batch["time"], UNDATED, np.int64) if traits.timed else np.zeros(len(batch), np.int64),
        "events": numbers(pc.index_in(batch["event"], pa.array(traits.events, pa.string())), 0, np.int16),
        "weights": np.where(np.isnan(weights), label_weights(labels, ratings), weights),
        "quantities": np.abs(numbers(batch["quantity"], 1, np.float32)),
        "lines": numbers(batch["line"], 0, np.int64),
    }
    return {name: _compact(column) for name, column in columns.items()}


def _joined(pieces: list[Array]) -> Array:
    """Pieces that all hold one and the same value are joined without taking memory."""
    firsts = _compact(np.concatenate([piece[:1] for piece in pieces]))
    is_constant = all(each.strides == (0,) or len(each) < 2 for each in (firsts, *pieces))
    return filled(firsts[:1], sum(map(len, pieces))) if is_constant else np.concatenate(pieces)


def _compact(column: Array) -> Array:
    """A column with one value throughout, be it NaN, takes no memory."""
    bits = column.view(f"u{column.itemsize}")
    return filled(column[:1], len(column)) if len(column) and (bits == bits[0]).all() else column


def _require_enough_rows(dataset: Dataset) -> None:
    if not dataset.n_warm_users:
        raise KgrecError(
            "Models cannot be trained: no like in the training part has a user or a session. "
            "Leave out the older rows with ratings.where, or split them another way."
        )
    whose = "a user" if dataset.traits.sequential else "users who also have a training positive"
    for part, name in ((Part.VALID, "validation"), (Part.TEST, "test")):
        if len(np.unique(dataset.holdout(part).pairs.labels)) < 2:
            raise KgrecError(
                f"Models cannot be evaluated: the {name} part needs a positive and a negative from {whose}. "
                "Add ratings, lower ratings.threshold, or split them another way."
            )
