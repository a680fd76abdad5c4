"""One spelling for an entity, type or relation, whichever file names it."""

import pyarrow as pa
import pyarrow.compute as pc

FREEBASE = "http://rdf.freebase.com/ns/"
TAGGED = r'^"(?P<text>.*)"(?:@(?P<language>[A-Za-z0-9-]+)|\^\^\S+)$'
_FREEBASE_PREFIX = r"^(https?://(rdf\.freebase\.com/ns|(www\.)?freebase\.com)/|ns:|fb:|/)"
_WIKIDATA_PREFIX = r"^(https?://www\.wikidata\.org/(entity|wiki|prop/direct)/|wdt?:)([PQ]\d+)$"


def canonical_ids(ids: pa.Array) -> pa.Array:
    """`/m/0dyb1`, `ns:m.0dyb1` and its IRI become `m.0dyb1`, Wikidata's become `Q42`, and IRIs lose their `<>`."""
    # Nearly every id of a large dump has this one form, which needs no pattern.
    if pc.all(pc.starts_with(ids, f"<{FREEBASE}")).as_py():
        inner = pc.binary_slice(ids.view(pa.binary()), len(FREEBASE) + 1, -1).view(pa.string())
        return pc.replace_substring(inner, "/", ".")
    if pc.all(pc.ascii_is_alnum(ids)).as_py():
        return ids
    distinct = ids.dictionary_encode()
    ids = distinct.dictionary
    bracketed = pc.and_(pc.starts_with(ids, "<"), pc.ends_with(ids, ">"))
    ids = pc.if_else(bracketed, pc.utf8_slice_codeunits(ids, 1, -1), ids)
    freebase = pc.match_substring_regex(ids, rf"{_FREEBASE_PREFIX}\w|^[mg]/[01]\w+$")
    dotted = pc.replace_substring(pc.replace_substring_regex(ids, _FREEBASE_PREFIX, ""), "/", ".")
    others = pc.replace_substring_regex(ids, _WIKIDATA_PREFIX, r"\3")
    return pc.if_else(freebase, dotted, others).take(distinct.indices)


def untagged(texts: pa.Array) -> pa.Array:
    """The text of `"Kites"@en` or `"1999"^^xsd:gYear`, which is how SPARQL's TSV writes a value."""
    if not pc.any(pc.starts_with(texts, '"')).as_py():
        return texts
    inner = pc.replace_substring(pc.replace_substring_regex(texts, TAGGED, r"\1"), '\\"', '"')
    return pc.if_else(pc.match_substring_regex(texts, TAGGED), inner, texts)


def canonical_id(spelling: str) -> str:
    return canonical_ids(pa.array([spelling]))[0].as_py()
