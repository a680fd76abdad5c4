"""Stage outputs made from a few Python values."""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa

from kgrec.assets.tables import SCHEMAS, read_table, write_table


def new_folder(parent):
    # Spark reads brackets as a glob, and spaces and percent signs as parts of a URL.
    return Path(tempfile.mkdtemp(prefix="a [1] %20é ", dir=parent))


def store(parent, **tables):
    """Each table is a list of tuples, in the order of its schema. Missing columns at the end are null."""
    folder = new_folder(parent)
    for name, rows in tables.items():
        records = [dict(zip(SCHEMAS[name].names, row, strict=False)) for row in rows]
        write_table(folder, name, pa.Table.from_pylist(records, SCHEMAS[name]))
    return folder


def sorted_rows(folder, name):
    table = read_table(folder, name)
    return table.sort_by([(column, "ascending") for column in table.column_names]).to_pandas()


def random_ratings(count, users=60, items=400, seed=0):
    """Rows of `ratings`, from 1 to 5, with some repeated pairs and some equal times."""
    draws = np.random.default_rng(seed).integers([users, items, 5, count], size=(count, 4)).tolist()
    return [(f"u{u}", f"i{i}", r + 1.0, time, None, None, line) for line, (u, i, r, time) in enumerate(draws)]


def film_graph(parent, films, people=()):
    """`films` holds (id, name, year). `people` holds (film id, relation, name)."""
    others = {name: f"p{number}" for number, name in enumerate(sorted({name for _, _, name in people}))}
    return store(
        parent,
        names=[(film, name, False) for film, name, _ in films] + [(id_, name, False) for name, id_ in others.items()],
        types=[(film, "film.film") for film, _, _ in films] + [(id_, "people.person") for id_ in others.values()],
        subclasses=[],
        years=[(film, year) for film, _, year in films if year],
        edges=[(film, relation, others[name]) for film, relation, name in people],
    )
