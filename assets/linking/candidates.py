"""The entities that titles may link to, and what the graph says about them."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray
from scipy.sparse import csr_array

from kgrec.assets.linking.variants import NO_YEAR
from kgrec.assets.tables import open_table


@dataclass(frozen=True)
class Candidates:
    """Entities are numbered in order of id, so the order of the dump leaves no trace."""

    folder: Path
    ids: pa.Array

    def names(self) -> Iterator[tuple[int, str, bool]]:
        table = self._rows("names", "entity").sort_by([("number", "ascending"), ("name", "ascending")])
        for batch in table.select(["number", "name", "is_alias"]).to_batches(2**16):
            yield from zip(*batch.to_pydict().values(), strict=True)

    def years(self) -> NDArray[np.int32]:
        """Each entity's first year."""
        first = self._rows("years", "entity").group_by("number").aggregate([("year", "min")])
        years = np.full(len(self.ids), NO_YEAR, np.int32)
        years[first["number"].to_numpy()] = first["year_min"].fill_null(NO_YEAR).to_numpy()
        return years

    def seniority(self) -> NDArray[np.floating]:
        """Each id's rank as a serial number, in (0, 1]. Freebase and Wikidata took in the best known first."""
        order = np.argsort(pc.utf8_length(self.ids).to_numpy(), kind="stable")
        return (np.argsort(order) + 1) / len(order)

    def facts(self) -> tuple[csr_array, pa.Table]:
        """[entities, distinct facts], and each fact's relation and neighbour. Edges count in both directions."""
        sides = []
        for own, other, mark in (("head", "tail", ">"), ("tail", "head", "<")):
            edges = self._rows("edges", own)
            relations = pc.binary_join_element_wise(mark, edges["relation"], "")
            sides.append(pa.table({"number": edges["number"], "relation": relations, "neighbour": edges[other]}))
        edges = pa.concat_tables(sides)
        relations, neighbours = sorted_ids(edges["relation"]), sorted_ids(edges["neighbour"])
        codes = pc.index_in(edges["relation"], relations).to_numpy().astype(np.int64) * len(neighbours)
        codes, columns = np.unique(codes + pc.index_in(edges["neighbour"], neighbours).to_numpy(), return_inverse=True)
        shape = (len(self.ids), len(codes))
        matrix = csr_array((np.ones(len(edges), bool), (edges["number"].to_numpy(), columns)), shape)
        which_relation, which_neighbour = np.divmod(codes, len(neighbours))
        described = {"relation": relations.take(which_relation), "neighbour": neighbours.take(which_neighbour)}
        return matrix.astype(np.float32), pa.table(described)

    def _rows(self, name: str, column: str) -> pa.Table:
        rows = open_table(self.folder, name).to_table(filter=pc.field(column).isin(self.ids))
        return rows.append_column("number", pc.index_in(rows[column], self.ids))


def sorted_ids(ids: pa.Array | pa.ChunkedArray) -> pa.Array:
    return pc.unique(ids).sort()


def years_of(facts: Path, entities: pa.ChunkedArray) -> pa.ChunkedArray:
    """Each entity's first year, or null."""
    years = open_table(facts, "years").to_table(filter=pc.field("entity").isin(pc.unique(entities))).sort_by("year")
    return years["year"].take(pc.index_in(entities, years["entity"]))


def names_of(facts: Path, entities: pa.Array | pa.ChunkedArray) -> pa.ChunkedArray:
    """A name for each entity, or null. An alias serves where there is no other."""
    names = open_table(facts, "names").to_table(filter=pc.field("entity").isin(pc.unique(entities)))
    names = names.sort_by([("is_alias", "ascending"), ("name", "ascending")])
    return names["name"].take(pc.index_in(entities, names["entity"]))
