"""Freebase's dump of 2012: source, property, destination and value, between tabs."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.graph.predicates import Relations
from kgrec.assets.graph.scan import Scan
from kgrec.assets.graph.statements import Statements, classify, drop_skipped, in_language
from kgrec.assets.ingestion.identifiers import canonical_id, canonical_ids
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.rows import flags
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block

_QUADRUPLE = r"^/[^\x00-\x20]+\t/[^\x00-\x20]+\t(/[^\x00-\x20]+(\t.*)?|\t.*)\n$"


def read_quadruples(
    blocks: Iterator[Block], file: SourceFile, language: str, relations: Relations, log: RejectLog
) -> Iterator[Statements]:
    kind = lru_cache(maxsize=1 << 16)(lambda name: relations.kind(canonical_id(name)))
    for block in blocks:
        scan = Scan(block)
        kinds = classify(scan.relations(np.arange(len(block))), kind)
        kept = np.flatnonzero(drop_skipped(kinds, log) & ~block.blank)
        valid = flags(pc.match_substring_regex(block.lines.take(kept), _QUADRUPLE))
        log.rows_in += int((~block.blank).sum())
        for index in kept[~valid]:
            log.reject(file, block.first_line + index, "not a quadruple", block.line(index))

        kept = kept[valid]
        # The line feed becomes one more tab, since a line that has no value may lack its last.
        fields = pc.split_pattern(pc.replace_substring(scan.rests(kept), "\n", "\t"), "\t", max_splits=2)
        destinations = pc.list_element(fields, 1)
        values = pc.ascii_rtrim(pc.list_element(fields, 2), "\t")
        literal = pc.or_(pc.not_equal(values, ""), pc.equal(destinations, ""))
        tagged = pc.and_(literal, pc.starts_with(destinations, "/lang/"))
        tags = pc.if_else(tagged, pc.utf8_slice_codeunits(destinations, len("/lang/")), pa.scalar(""))
        yield Statements(
            canonical_ids(scan.subjects(kept)),
            canonical_ids(scan.relations(kept)),
            pc.if_else(literal, values, canonical_ids(destinations)),
            kinds[kept],
            flags(literal),
            ~in_language(tags, language),
        )
