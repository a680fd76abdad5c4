"""The sheets of an Excel or OpenDocument workbook, as CSV text, so that a title above the table is no trouble."""

import csv
import io
import zipfile
from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import partial
from itertools import islice

from python_calamine import CalamineError, CalamineSheet, CalamineWorkbook, SheetVisibleEnum

from kgrec.assets.ingestion.cells import cell
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block, limit_expansion, open_bytes
from kgrec.models.errors import KgrecError, unknown_name

BLOCK_ROWS = 50_000


def sheets(file: SourceFile, wanted: str | None) -> Iterator[tuple[str, Iterator[Block]]]:
    """Each sheet that the pattern `wanted` matches, or the only one with cells, under a name for messages."""
    try:
        with open_bytes(file) as (stream, _):
            if zipfile.is_zipfile(stream):
                parts = zipfile.ZipFile(stream).infolist()
                limit_expansion(file, sum(part.file_size for part in parts), sum(part.compress_size for part in parts))
            stream.seek(0)
            book = CalamineWorkbook.from_filelike(stream)
        sheet_named = partial(book.get_sheet_by_name, load_merged_cells=False)
        if wanted is None:
            shown = [sheet.name for sheet in book.sheets_metadata if sheet.visible == SheetVisibleEnum.Visible]
            names = [name for name in shown if len(shown) == 1 or sheet_named(name).height]
            if len(names) > 1:
                raise KgrecError(
                    f'{file.name} has the sheets {", ".join(names)}. Choose one, as in `sheet = "{names[0]}"`, '
                    'or read them all with `sheet = "*"`.'
                )
        elif not (names := [name for name in book.sheet_names if name == wanted or fnmatchcase(name, wanted)]):
            raise KgrecError(f"{file.name}: {unknown_name('sheet', wanted, book.sheet_names)}")
        for name in names:
            yield f"{file.name}, sheet {name}", _blocks(sheet_named(name))
    except (CalamineError, zipfile.BadZipFile) as error:
        raise KgrecError(
            f'{file.name}: not a readable workbook ({error}). Save it again. If it is text, set `format = "csv"`.'
        ) from None


def _blocks(sheet: CalamineSheet) -> Iterator[Block]:
    """A row takes one line, so that a reject's line is its row."""
    rows, line = sheet.iter_rows() if sheet.height else iter(()), 1
    while batch := list(islice(rows, BLOCK_ROWS)):
        text = io.StringIO()
        csv.writer(text, lineterminator="\n").writerows(
            [(cell(value) or "").replace("\n", " ").replace("\r", " ") for value in row] for row in batch
        )
        yield Block(line, text.getvalue().encode())
        line += len(batch)
