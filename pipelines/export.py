"""Every user's top K, as one Parquet or CSV file."""

from collections.abc import Callable, Iterator
from itertools import islice
from pathlib import Path

import pyarrow as pa
from pyarrow.csv import CSVWriter
from pyarrow.parquet import ParquetWriter

from kgrec.models.errors import KgrecError
from kgrec.models.recommender import Recommender
from kgrec.models.serving.spreadsheet import as_text
from kgrec.models.system.files import replacing
from kgrec.models.system.progress import progress_bar

ROWS_PER_CHUNK = 100_000
SCHEMA = pa.schema(
    {
        "user": pa.string(),
        "rank": pa.int32(),
        "item": pa.string(),
        "title": pa.string(),
        "score": pa.float32(),
        "basis": pa.string(),
    }
)
FORMATS: dict[str, tuple[type, Callable[[str], str]]] = {
    ".parquet": (ParquetWriter, str),
    ".csv": (CSVWriter, as_text),
}


def export_recommendations(recommender: Recommender, path: Path, k: int) -> int:
    """Write the file whole or not at all, and return its number of rows."""
    if path.suffix.lower() not in FORMATS:
        raise KgrecError(f"{path} has no known format. End its name with {' or '.join(FORMATS)}.")
    writer_class, text = FORMATS[path.suffix.lower()]
    n_rows = 0
    try:
        with replacing(path) as draft, draft.open("wb") as file, writer_class(file, SCHEMA) as writer:
            for chunk in _chunks(recommender, k, text):
                writer.write_table(chunk)
                n_rows += len(chunk)
    except OSError as error:
        raise KgrecError(
            f"{path} could not be written: {error.strerror or error}. Choose another path, or free some space."
        ) from error
    return n_rows


def _chunks(recommender: Recommender, k: int, text: Callable[[str], str]) -> Iterator[pa.Table]:
    users = recommender.users
    answers = zip(users, recommender.recommend_many(users, k=k), strict=True)
    size = max(1, ROWS_PER_CHUNK // max(k, 1))
    with progress_bar("Exporting", len(users)) as show:
        for start in range(0, len(users), size):
            rows = [
                (text(user), place.rank, text(place.item), text(place.title), place.score, answer.basis)
                for user, answer in islice(answers, size)
                for place in answer.items
            ]
            if rows:
                yield pa.table(list(zip(*rows, strict=True)), schema=SCHEMA)
            show(start + size)
