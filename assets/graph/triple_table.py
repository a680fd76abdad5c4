"""Tables of head, relation and tail."""

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.graph.predicates import Kind, Relations, purpose
from kgrec.assets.graph.statements import Staging, Statements, classify, drop_skipped, in_language
from kgrec.assets.ingestion.identifiers import TAGGED, canonical_ids, untagged
from kgrec.assets.ingestion.layout import TableLayout, lacks_header
from kgrec.assets.ingestion.rejects import RejectLog
from kgrec.assets.ingestion.rows import flags
from kgrec.assets.ingestion.settings import GraphSource
from kgrec.assets.ingestion.sources import SourceFile
from kgrec.assets.ingestion.tabular import read_rows


def _headerless(name: str, separator: str, rows: list[list[str]]) -> list[str] | None:
    """Head, relation, tail is the custom. OpenKE's head, tail, relation is refused where it shows."""
    if len(rows[0]) != 3 or not lacks_header(rows):
        return None
    _, middle, last = zip(*rows, strict=True)
    if all(text.isdigit() for text in middle + last):
        relation_last = len(set(middle)) > max(10, 2 * len(set(last)))
        relation_last &= max(map(len, middle)) > max(map(len, last))
    else:
        relation_last = all(text.isdigit() or text.startswith("/m/") for text in middle) and not any(
            text.isdigit() or text.startswith("/m/") for text in last
        )
    return None if relation_last and len(set(last)) < len(set(middle)) else ["head", "relation", "tail"]


LAYOUT = TableLayout(
    headers={
        "head": ("head(id|entity)?", "subject|source|src|from|h|s"),
        "relation": ("relation(id)?", "predicate|property|relationship|rel|r|p"),
        "tail": ("tail(id|entity)?", "object|target|dst|to|t|o"),
    },
    required=("head", "relation", "tail"),
    headerless=_headerless,
)


def _survey(files: list[SourceFile], source: GraphSource) -> tuple[bool, bool]:
    """Whether some rows give names, and whether heads are names themselves, as `Toy Story` is."""
    heads_are_names = False
    for rows in read_rows(files, source, LAYOUT, RejectLog(source.model_copy(update={"max_reject_share": 1.0}))):
        if Kind.NAME in map(purpose, canonical_ids(rows.columns["relation"].unique()).to_pylist()):
            return True, False
        heads_are_names |= pc.any(pc.match_substring(rows.columns["head"], " ")).as_py()
    return False, heads_are_names


def stage_tables(
    files: list[SourceFile], source: GraphSource, relations: Relations, staging: Staging, log: RejectLog
) -> None:
    """With no names, a table is a finished graph, and every row is an edge. With names, it is sorted as a dump is."""
    named, heads_are_names = _survey(files, source)
    for rows in read_rows(files, source, LAYOUT, log):
        heads, names, tails = (canonical_ids(rows.columns[role]) for role in LAYOUT.required)
        if named:
            texts, tagged = untagged(rows.columns["tail"]), pc.extract_regex(rows.columns["tail"], TAGGED)
            kinds = classify(names, lambda name: _kind_in_table(name, relations))
            kept = drop_skipped(kinds, log)
            literal = np.isin(kinds, (Kind.NAME, Kind.ALIAS, Kind.YEAR)) | flags(tagged.is_valid())
            foreign = ~in_language(pc.struct_field(tagged, "language").fill_null(""), source.language)
            tails = pc.if_else(literal, texts, tails)
            heads, names, tails = (column.filter(kept) for column in (heads, names, tails))
            staging.add(Statements(heads, names, tails, kinds[kept], literal[kept], foreign[kept]))
        else:
            kinds = classify(names, lambda name: Kind.EDGE if relations.wanted(name) else Kind.UNWANTED)
            edges = pa.table({"head": heads, "relation": names, "tail": tails})
            staging.write("edges", edges.filter(drop_skipped(kinds, log)))
            for ids in (heads, tails) if heads_are_names else ():
                staging.write("names", pa.table({"entity": ids, "name": ids, "is_alias": np.zeros(len(ids), bool)}))


def _kind_in_table(name: str, relations: Relations) -> Kind:
    """Someone chose a table's rows, so none of them is bulk."""
    kind = relations.kind(name)
    return Kind.EDGE if kind == Kind.BULK else kind
