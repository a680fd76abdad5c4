"""The catalogue's columns, as rules and answers read them."""

from collections.abc import Sequence
from datetime import date
from functools import cached_property
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from scipy.sparse import csr_array

from kgrec.models.arrays import Array
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.conditions import Value
from kgrec.models.errors import KgrecError, unknown_name
from kgrec.models.serving.settings import parsed_condition


class Attributes:
    """Every catalogue has `item`, `title` and `available`."""

    def __init__(self, catalogue: Catalogue) -> None:
        self.catalogue = catalogue

    @cached_property
    def columns(self) -> dict[str, pa.Array]:
        ids, table = self.catalogue.items.ids, self.catalogue.attributes
        own = {} if table is None else {name: table[name].combine_chunks() for name in table.column_names}
        named = {"item": pa.array(ids, pa.string()), "title": pa.array(self.catalogue.titles, pa.string())}
        return {**named, "available": pa.repeat(True, len(ids)), **own} | named

    @cached_property
    def available(self) -> Array:
        """[n_items] flags."""
        return self.columns["available"].fill_null(False).to_numpy(zero_copy_only=False)

    def column(self, name: str) -> pa.Array:
        """By its name in any case."""
        spelt = name if name in self.columns else {each.lower(): each for each in self.columns}.get(name.lower())
        if spelt is None:
            raise KgrecError(f"The catalogue has an {unknown_name('column', name[:100], self.columns)}")
        return self.columns[spelt]

    def meeting(self, condition: str) -> Array:
        """[n_items] flags."""
        return parsed_condition(condition).holds(self._comparable).to_numpy(zero_copy_only=False)

    def groups(self, name: str) -> csr_array:
        """[n_items, distinct values] ones. An item is in the group of each value that it has."""
        column = self.column(name)
        is_list = pa.types.is_list(column.type)
        items = pc.list_parent_indices(column).to_numpy() if is_list else np.arange(len(column))
        values = (column.flatten() if is_list else column).dictionary_encode()
        codes = values.indices.fill_null(-1).to_numpy()
        entries = np.ones((codes >= 0).sum(), bool), (items[codes >= 0], codes[codes >= 0])
        return csr_array(entries, shape=(len(column), len(values.dictionary)))

    def of(self, items: Array, names: Sequence[str]) -> list[dict[str, Any]]:
        """Each item's values, as JSON has them."""
        columns = {name: self.column(name).take(items).to_pylist() for name in names}
        return [{name: _plain(column[place]) for name, column in columns.items()} for place in range(len(items))]

    def _comparable(self, name: str, value: Value) -> pa.Array:
        """A column with no values has no type to speak of."""
        column = self.column(name)
        if value is not None and column.null_count == len(column):
            return pa.nulls(len(column), pa.scalar(value).type)
        return column


def _plain(value: Any) -> Any:
    return value.isoformat() if isinstance(value, date) else value
