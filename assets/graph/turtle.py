"""Turtle, which Oxigraph rewrites as N-Triples in flat memory."""

import re
from collections.abc import Iterator
from itertools import islice

import pyarrow.compute as pc
import pyoxigraph as ox

from kgrec.assets.graph.ntriples import ANY_LINE
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block
from kgrec.models.errors import KgrecError

BLOCK_TRIPLES = 50_000
_BASE = "file:///"


def needs_parser(file: SourceFile, first: Block) -> bool:
    """Whether this is Turtle beyond one triple a line. Dumps of that form are faster by line, and may have bad ones."""
    declares = any(re.match(r"\s*@?(prefix\s+[\w-]*:|base)\s*<", line, re.I) for line in first.sample().values())
    if not declares and not re.search(r"\.(ttl|turtle)(\.\w+)?$", file.name.lower()):
        return False
    odd = first.lines.filter(pc.invert(pc.match_substring_regex(first.lines, rf"{ANY_LINE}|^\s*(#|(?i:@?prefix)\s|$)")))
    if not len(odd) or pc.any(pc.match_substring_regex(odd, r";\s*$")).as_py():
        return bool(len(odd))
    try:
        return any(list(ox.parse(first.data[: first.data.rfind(b".\n") + 2], ox.RdfFormat.TURTLE, base_iri=_BASE)))
    except SyntaxError:
        return False


def as_ntriples(blocks: Iterator[Block], file: SourceFile) -> Iterator[Block]:
    # The parser labels `[]` at random, and one file must always give the same ids.
    labels: dict[ox.BlankNode, str] = {}

    def spelled(term: object) -> str:
        return labels.setdefault(term, f"_:b{len(labels)}") if isinstance(term, ox.BlankNode) else str(term)

    triples, line = ox.parse(_Stream(blocks), ox.RdfFormat.TURTLE, base_iri=_BASE, lenient=True), 1  # type: ignore[arg-type]
    try:
        while batch := list(islice(triples, BLOCK_TRIPLES)):
            yield Block(
                line, "".join(f"{spelled(t.subject)} {t.predicate} {spelled(t.object)} .\n" for t in batch).encode()
            )
            line += len(batch)
    except SyntaxError as error:
        raise KgrecError(f"{file.name}: not valid Turtle. {error.msg}. Correct the file.") from None


class _Stream:
    """Blocks as a file, so that the encoding and the limits hold here too."""

    def __init__(self, blocks: Iterator[Block]) -> None:
        self._blocks, self._rest = blocks, memoryview(b"")

    def read(self, size: int) -> bytes:
        if not self._rest:
            self._rest = memoryview(next(self._blocks, Block(0, b"")).data)
        piece, self._rest = self._rest[:size], self._rest[size:]
        return bytes(piece)
