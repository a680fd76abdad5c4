"""kgrec's CSV reader beside pyarrow's and DuckDB's: CPU time on one thread, and the rows left after a stray quote.

It needs `pip install duckdb`. The inputs are synthetic.
"""

import argparse
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import duckdb
import pyarrow as pa
import pyarrow.csv as arrow_csv

from kgrec.assets.ingestion.formats import read_file
from kgrec.assets.ingestion.ratings import LAYOUT
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.rows import TableFile
from kgrec.assets.ingestion.settings import RatingsSource
from kgrec.assets.ingestion.sources import SourceFile

COLUMNS = ("user", "item", "rating", "time")


def with_kgrec(path: Path) -> int:
    source = RatingsSource(path=path.name)
    return sum(map(len, read_file(TableFile(SourceFile(path, path.name), source, LAYOUT, RejectLog(source)))))


def with_pyarrow(path: Path) -> int:
    batches = arrow_csv.open_csv(
        path,
        arrow_csv.ReadOptions(use_threads=False, block_size=4 << 20),
        arrow_csv.ParseOptions(newlines_in_values=True, invalid_row_handler=lambda row: "skip"),
        arrow_csv.ConvertOptions(column_types=dict.fromkeys(COLUMNS, pa.string())),
    )
    return sum(map(len, batches))


def with_duckdb(path: Path) -> int:
    database = duckdb.connect(config={"threads": 1, "autoinstall_known_extensions": False})
    options = {"auto_detect": False, "header": True, "quotechar": '"', "store_rejects": True}
    return sum(map(len, database.read_csv(path, columns=dict.fromkeys(COLUMNS, "text"), **options).to_arrow_reader()))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=2_000_000)
    lines = [f"{n % 99_991},{n % 9973},{n % 5}.5,{10**9 + n}\n" for n in range(parser.parse_args().rows)]
    with TemporaryDirectory() as folder:
        clean, stray, header = Path(folder, "clean.csv"), Path(folder, "stray.csv"), ",".join(COLUMNS) + "\n"
        clean.write_text("".join([header, *lines]))
        stray.write_text("".join([header, *lines[:500], '1,"2,3,4\n', *lines[500:1000]]))
        for read in (with_kgrec, with_pyarrow, with_duckdb):
            kept, start = read(stray), time.process_time()
            read(clean)
            seconds = time.process_time() - start
            print(f"{read.__name__:13} {seconds:.2f} CPU s; keeps {kept:,} of 1,000 good rows around a stray quote")


if __name__ == "__main__":
    main()
