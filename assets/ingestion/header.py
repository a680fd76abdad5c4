"""A delimited file's separator, and its header or what stands in for one."""

from collections import Counter
from dataclasses import dataclass

from kgrec.assets.ingestion.fields import has_width, split_line
from kgrec.assets.ingestion.layout import TableLayout
from kgrec.assets.ingestion.settings import Source
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block
from kgrec.models.errors import KgrecError

SEPARATORS = ("\t", "::", ",", ";", "|", " ")


@dataclass(frozen=True)
class Header:
    separator: str
    names: list[str]
    stored_width: int
    """More than there are names, where every row ends with a separator."""
    first_row: int
    """The index of the first line of data."""
    lines_above: int


class _Sample:
    """A file's first lines by index, under one separator."""

    def __init__(self, lines: dict[int, str], separator: str) -> None:
        self.separator = separator
        self.rows = {index: split_line(line, separator) for index, line in lines.items()}
        widths = Counter(map(len, self.rows.values()))
        self.stored_width = max(widths, key=lambda width: (widths[width], width))
        usual = [row for row in self.rows.values() if len(row) == self.stored_width]
        self.width = max(map(_filled_width, usual))
        full = [row for row in usual if sum(map(bool, row)) > 1] or usual
        self.full_rows = [row[: self.width] for row in full]

    def header(self, names: list[str], first_row: int, lines_above: int) -> Header:
        stored_width = self.stored_width if self.width <= len(names) else len(names)
        return Header(self.separator, names, max(stored_width, len(names)), first_row, lines_above)


def find_header(block: Block, file: SourceFile, source: Source, layout: TableLayout) -> Header:
    """Where no header will do, give the likeliest, for the layout to refuse in its own words."""
    lines = block.sample()
    samples = [_Sample(lines, separator) for separator in (("\t",) if source.format == "tsv" else SEPARATORS)]
    listed = source.columns if isinstance(source.columns, list) else None
    has_columns = any(sample.stored_width > 1 for sample in samples if sample.separator != " ")
    for above, index in enumerate(lines):
        for sample in samples:
            row = sample.rows[index]
            # A title, such as "Ratings by user and item", can have the right words.
            is_title = has_columns and (sample.separator == " " or sum(map(bool, row)) == 1)
            if not is_title and layout.is_header(row, source) and not _is_amid_data(sample, index, layout):
                return sample.header(listed or row[: _filled_width(row)], index + 1, above)

    remarks = next((n for n, line in enumerate(lines.values()) if not line.startswith(("# ", "sep="))), 0)
    first_row = list(lines)[remarks]
    samples = [sample for sample in samples if sample.stored_width > 1] or samples
    for sample in samples:
        if listed and sample.stored_width >= len(listed) >= sample.width:
            return sample.header(listed, first_row, remarks)
        if not source.columns and (names := layout.headerless(file.name, sample.separator, sample.full_rows)):
            return sample.header(names, first_row, remarks)
    if listed:
        raise KgrecError(
            f"{file.name}: `columns` lists {len(listed)} columns, but the rows have {samples[0].width}. "
            'List them all, with "" for any that is not needed.'
        )
    return samples[0].header(samples[0].full_rows[0], first_row, remarks)


def _is_amid_data(sample: _Sample, index: int, layout: TableLayout) -> bool:
    """Where one column is all that a header needs, a row with a word such as "movie" could pass for it."""
    above = (row for at, row in sample.rows.items() if at < index)
    return len(layout.required) == 1 and any(has_width(row, sample.width) and all(row[:2]) for row in above)


def _filled_width(row: list[str]) -> int:
    return max((at + 1 for at, field in enumerate(row) if field), default=1)
