"""N-Triples, N-Quads, and Turtle with one triple on each line, such as Freebase's `ns:` dump.

Beyond the W3C grammar, it takes what real dumps hold: relative IRIs, prefixed names, and bare numbers.
"""

import re
from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.graph.predicates import Kind, Relations
from kgrec.assets.graph.scan import Scan
from kgrec.assets.graph.statements import Statements, classify, drop_skipped, in_language
from kgrec.assets.ingestion.identifiers import FREEBASE, canonical_id, canonical_ids
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.rows import flags
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.text import Block
from kgrec.models.arrays import Array

_CODE_POINT = r"\\u[0-9A-Fa-f]{4}|\\U00(?:0[0-9A-Fa-f]|10)[0-9A-Fa-f]{4}"
_IRI = rf'<(?:[^\x00-\x20<>"\\]|{_CODE_POINT})*>'
_LABEL = r'[^\x00-\x20<>"\\.,;#](?:[^\x00-\x20<>"\\,;#]*[^\x00-\x20<>"\\.,;#])?'
_NAMED = rf"{_IRI}|(?:[A-Za-z][\w-]*)?:{_LABEL}"
_NODE = rf"{_NAMED}|_:{_LABEL}"
_TEXT = rf'"(?:[^"\\\n]|\\[tbnrf"\'\\]|{_CODE_POINT})*"(?:@[A-Za-z]+(?:-+[A-Za-z0-9]+)*|\^\^(?:{_NAMED}))?'
_OBJECT = rf"{_NODE}|{_TEXT}|[+-]?[0-9]*\.?[0-9]+(?:[eE][+-]?[0-9]+)?|true|false"
_PLAIN_LINE = rf"^(?:{_NODE})[ \t](?:{_NAMED})[ \t]+(?:{_OBJECT})[ \t]*\.[ \t]*\n$"
ANY_LINE = (
    rf"^[ \t]*(?P<subject>{_NODE})[ \t]*(?P<relation>{_NAMED}|a\b)[ \t]*(?P<object>{_OBJECT})"
    rf"(?:[ \t]+(?:{_NODE}))?[ \t]*\.[ \t]*(?:#.*)?\n$"
)
_PREFIX = re.compile(r"@?prefix\s+([\w-]*):\s*<([^>]*)>", re.IGNORECASE)
_ESCAPE = re.compile(rf"{_CODE_POINT}|\\.")
_ESCAPED = dict(zip("tbnrf", "\t\b\n\r\f", strict=True))
_ODD = -1
MAX_PREFIXES = 1000


class NTriplesReader:
    """Reads one file. `scope` is put into its blank nodes' labels, which mean nothing in any other."""

    def __init__(self, file: SourceFile, scope: int, language: str, relations: Relations, log: RejectLog) -> None:
        self._file, self._scope, self._language, self._relations, self._log = (
            file,
            scope,
            language,
            relations,
            log,
        )
        # The later pieces of a dump that was cut up have no prefixes of their own.
        self._prefixes = {"ns": FREEBASE, "key": "http://rdf.freebase.com/key/"}
        self._kind = lru_cache(maxsize=1 << 16)(self._kind_of)

    def read(self, blocks: Iterator[Block]) -> Iterator[Statements]:
        for block in blocks:
            self._declare_prefixes(block)
            yield self._interpret(self._terms(block))

    def _declare_prefixes(self, block: Block) -> None:
        initials = np.frombuffer(block.data, np.uint8)[block.offsets[:-1]]
        for index in np.flatnonzero(np.isin(initials, list(b"@Pp"))).tolist():
            if (declaration := _PREFIX.match(block.line(index))) and len(self._prefixes) < MAX_PREFIXES:
                self._prefixes[declaration[1]] = declaration[2]
                self._kind.cache_clear()

    def _kind_of(self, term: str) -> int:
        if term != "a" and not re.fullmatch(_NAMED, term):
            return _ODD
        return self._relations.kind("rdf:type" if term == "a" else canonical_id(self._expand(term)))

    def _expand(self, term: str) -> str:
        prefix, _, local = term.partition(":")
        return f"<{self._prefixes[prefix]}{local}>" if prefix in self._prefixes else _unescape(term) or term

    def _terms(self, block: Block) -> pa.Table:
        """The statements worth keeping, as written. The others are not checked any further than their relation."""
        scan = Scan(block)
        kinds = classify(scan.relations(np.arange(len(block))), self._kind)
        kinds[~scan.cut_cleanly] = _ODD
        # Most of Freebase's type lines say only `common.topic` or the like.
        typed = np.flatnonzero(kinds == Kind.TYPE)
        kinds[typed[flags(pc.starts_with(scan.rests(typed), f"\t<{FREEBASE}common."))]] = Kind.BOOKKEEPING
        kept = np.flatnonzero(drop_skipped(kinds, self._log) & ~block.blank)
        is_plain = flags(pc.match_substring_regex(block.lines.take(kept), _PLAIN_LINE))
        plain, odd = kept[is_plain], kept[~is_plain]
        self._log.rows_in += int((~block.blank).sum()) - len(odd)
        objects = pc.ascii_rtrim(pc.ascii_ltrim(scan.rests(plain), " \t"), " \t\n.")
        terms = {"subject": scan.subjects(plain), "relation": scan.relations(plain), "object": objects}
        table = pa.table(terms | {"kind": kinds[plain]})
        return pa.concat_tables([table, self._odd_terms(block, odd)]) if len(odd) else table

    def _odd_terms(self, block: Block, odd: Array) -> pa.Table:
        parsed = pc.extract_regex(block.lines.take(odd), ANY_LINE)
        for index in odd[flags(parsed.is_null())]:
            line = block.line(index)
            if not line.lstrip().startswith("#") and not _PREFIX.match(line):
                self._log.rows_in += 1
                self._log.reject(self._file, block.first_line + index, "not a triple on one line", line)
        terms = pa.table(dict(zip(parsed.type.names, parsed.drop_null().flatten(), strict=True)))
        self._log.rows_in += len(terms)
        kinds = classify(terms["relation"].combine_chunks(), self._kind)
        return terms.append_column("kind", pa.array(kinds)).filter(drop_skipped(kinds, self._log))

    def _interpret(self, terms: pa.Table) -> Statements:
        subjects, relations, objects, kinds = (column.combine_chunks() for column in terms.columns)
        quoted = flags(pc.starts_with(objects, '"'))
        literal = quoted | ~flags(pc.match_substring_regex(objects, r"^<|:"))
        has_text = quoted & (kinds.to_numpy() != Kind.EDGE)

        halves = pc.split_pattern(objects.filter(has_text), '"', max_splits=1, reverse=True)
        texts, suffixes = pc.list_element(halves, 0), pc.list_element(halves, 1)
        foreign = np.zeros(len(terms), bool)
        tags = pc.if_else(pc.starts_with(suffixes, "@"), pc.ascii_ltrim(suffixes, "@"), "")
        foreign[has_text] = ~in_language(tags, self._language)
        texts = pc.if_else(foreign[has_text], "", pc.utf8_slice_codeunits(texts, 1))

        objects = pc.replace_with_mask(objects, has_text, _unescape_all(texts))
        objects = pc.replace_with_mask(objects, ~literal, self._ids(objects.filter(~literal)))
        distinct = relations.dictionary_encode()
        relations = self._ids(distinct.dictionary).take(distinct.indices)
        return Statements(self._ids(subjects), relations, objects, kinds.to_numpy(), literal, foreign)

    def _ids(self, terms: pa.Array) -> pa.Array:
        distinct = terms.dictionary_encode()
        terms = distinct.dictionary
        short = pc.invert(pc.starts_with(terms, "<"))
        if pc.any(short).as_py():
            spelled = [
                f"_:{self._scope}.{term[2:]}" if term.startswith("_:") else self._expand(term)
                for term in terms.filter(short).to_pylist()
            ]
            terms = pc.replace_with_mask(terms, short, pa.array(spelled))
        return _unescape_all(canonical_ids(terms)).take(distinct.indices)


def _unescape_all(texts: pa.Array) -> pa.Array:
    escaped = pc.match_substring(texts, "\\")
    unescaped = pa.array(map(_unescape, texts.filter(escaped).to_pylist()), pa.string())
    return pc.replace_with_mask(texts, escaped, unescaped) if len(unescaped) else texts


def _unescape(text: str) -> str:
    """Java's writers spell a character past U+FFFF as two surrogates. One on its own stays an escape."""
    plain = _ESCAPE.sub(lambda m: chr(int(m[0][2:], 16)) if m[0][2:] else _ESCAPED.get(m[0][1], m[0][1]), text)
    joined = plain.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    return joined.encode(errors="backslashreplace").decode()
