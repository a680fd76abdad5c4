"""Reading the stored tables into the dense arrays that models take."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.linking.status import Status
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.tables import read_table, table_batches
from kgrec.models.arrays import Array
from kgrec.models.data import Pairs
from kgrec.models.data.catalogue import Catalogue, build_catalogue
from kgrec.models.data.dataset import LOW_RATING, Dataset, Part, build_dataset
from kgrec.models.errors import KgrecError

GRAPH_INPUTS = ("links", "triples")
DATASET_INPUTS = (*GRAPH_INPUTS, "splits")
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


def load_dataset(inputs: Inputs, keep_unlinked: bool) -> Dataset:
    """Ids become numbers batch by batch, so the rows are never all in memory as text."""
    catalogue = load_catalogue(inputs, keep_unlinked)
    item_ids = pa.array(catalogue.items.ids, pa.string())
    user_numbers: dict[str, int] = {}
    pieces = []
    for table in ("splits", "low_ratings"):
        for batch in table_batches(inputs["splits"], table):
            users = batch["user"].dictionary_encode()
            numbers = [user_numbers.setdefault(user, len(user_numbers)) for user in users.dictionary.to_pylist()]
            pieces.append(
                (
                    np.array(numbers, np.int32)[users.indices.to_numpy()],
                    pc.index_in(batch["item"], item_ids).to_numpy(),
                    batch["label"].to_numpy() if table == "splits" else np.full(len(batch), LOW_RATING, np.int8),
                    batch["rating"].to_numpy(zero_copy_only=False).astype(np.float32),
                    _parts(batch),
                )
            )
    users, items, labels, ratings, parts = (np.concatenate(column) for column in zip(*pieces, strict=True))
    del pieces
    pa.default_memory_pool().release_unused()
    dataset = build_dataset(list(user_numbers), catalogue, Pairs(users, items, labels), ratings, parts)
    _require_enough_rows(dataset)
    return dataset


def _parts(batch: pa.RecordBatch) -> Array:
    parts = pc.index_in(batch["part"], PART_NAMES).to_numpy().astype(np.int8)
    if "gate" in batch.schema.names:
        parts[batch["gate"].fill_null(False).to_numpy(zero_copy_only=False)] = Part.GATE
    return parts


def _require_enough_rows(dataset: Dataset) -> None:
    for part, name in ((Part.VALID, "validation"), (Part.TEST, "test")):
        if len(np.unique(dataset.pairs(part).labels)) < 2:
            raise KgrecError(
                f"Models cannot be evaluated: the {name} part needs a positive and a negative from users who also "
                "have a training positive. Add ratings, lower ratings.threshold, or split them another way."
            )
