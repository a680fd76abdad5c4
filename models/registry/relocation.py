"""Keeping a store usable after its folder is moved or copied.

MLflow records each artifact's place as an absolute URI, and has no call that changes one.
"""

import sqlite3
from contextlib import closing
from os.path import normpath
from pathlib import Path

PLACE_TAG = "kgrec.artifacts"
"""On an experiment: the folder of its artifacts, relative to the database's."""
COLUMNS = {
    "experiments": ("artifact_location",),
    "runs": ("artifact_uri",),
    "model_versions": ("source", "storage_location"),
}


def moved(location: str, database: Path) -> str:
    """Where a recorded artifact lies now. It changes nothing, so a reader never redirects the store's writer."""
    for old, new in _moves(database).items():
        if f"{location}/".startswith(f"{old}/"):
            return new + location.removeprefix(old)
    return location


def follow_move(database: Path) -> None:
    """Point the store at the artifacts beside it. A copy must never read, or prune, those of its original."""
    for old, new in _moves(database).items():
        with closing(sqlite3.connect(database, timeout=60)) as connection, connection:
            for table, columns in COLUMNS.items():
                for column in columns:
                    connection.execute(
                        f"UPDATE {table} SET {column} = :new || substr({column}, length(:old) + 1) "
                        f"WHERE substr({column} || '/', 1, length(:old) + 1) = :old || '/'",
                        {"old": old, "new": new},
                    )


def _moves(database: Path) -> dict[str, str]:
    with closing(sqlite3.connect(f"{database.as_uri()}?mode=ro", timeout=60, uri=True)) as connection:
        experiments = connection.execute(
            "SELECT artifact_location, value FROM experiments JOIN experiment_tags USING (experiment_id) WHERE key = ?",
            [PLACE_TAG],
        )
        places = {old: Path(normpath(database.resolve().parent / place)).as_uri() for old, place in experiments}
    return {old: new for old, new in places.items() if new != old}
