"""Which entities a catalogue's titles are names of."""

import re
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from kgrec.assets.linking.candidates import sorted_ids
from kgrec.assets.linking.subclasses import TypeHierarchy
from kgrec.assets.linking.variants import Form, read_title
from kgrec.assets.tables import TEXT, open_table, read_table, table_batches
from kgrec.models.errors import KgrecError, unknown_name

UNTYPED = "entities with no type"
UMBRELLA = re.compile(r"^(common|base|user|type)\.|(^|\W)(topic|thing|work|creativework|agent|item|q386724)$", re.I)
"""Types that entities of every kind have."""
WORK = re.compile(r"(^|\W)(film|movie|book|q11424)$", re.I)
"""Titles often are also the names of people, places and songs, so these types get a head start."""
LEAST_OWN_SHARE = 0.1


@dataclass(frozen=True)
class Choice:
    types: list[str]
    entities: pa.Array
    warnings: list[str] = field(default_factory=list)


def choose_entities(facts: Path, types: Sequence[str] | None, titles: Sequence[str]) -> Choice:
    """Without `types`, take the type whose entities bear the most of the titles. A type includes its subclasses."""
    known, hierarchy = _known_types(facts), TypeHierarchy(facts)
    if types:
        for name in types:
            if hierarchy.with_subclasses([name]).isdisjoint(known):
                raise KgrecError(f"graph.types: {unknown_name('entity type', name, known)}")
        return Choice(list(types), _of_types(facts, hierarchy.with_subclasses(types)))
    bearers = _bearers(facts, titles)
    specific = [name for name in known if not UMBRELLA.search(name)] or known
    votes, subclasses = _with_inherited(_votes(facts, bearers), hierarchy)
    specific += sorted(set(subclasses).difference(known))
    best = max(
        [*specific, UNTYPED],
        key=lambda name: (1.5 * len(votes[name]) + 2.5 if WORK.search(name) else len(votes[name]), subclasses[name]),
    )
    if best == UNTYPED:
        entities = _untyped(facts, bearers["entity"])
    else:
        entities = _of_types(facts, hierarchy.with_subclasses([best]))
    missed, other = max(((len(votes[name] - votes[best]), name) for name in specific), default=(0, ""))
    warning = (
        f"Titles were matched to {best} only, but {missed:,} of {len(titles):,} sampled ones name a {other} instead. "
        "List both under graph.types if the catalogue holds both."
    )
    return Choice([best], entities, [warning] if missed >= max(10, len(titles) / 20) else [])


def _known_types(facts: Path) -> list[str]:
    batches = table_batches(facts, "types", ["type"])
    return sorted({name for batch in batches for name in batch["type"].unique().to_pylist()})


def _of_types(facts: Path, types: set[str]) -> pa.Array:
    return sorted_ids(open_table(facts, "types").to_table(filter=pc.field("type").isin(types))["entity"])


def _bearers(facts: Path, titles: Sequence[str]) -> pa.Table:
    """Entity and title, where a name has a title's very letters. Crude, since it scans every name of the dump."""
    variants = (variant for title in titles for variant in read_title(title).variants)
    literals = [variant.literal for variant in variants if variant.form == Form.WHOLE]
    wanted = pc.unique(_letters(pa.array([*literals, *titles], TEXT)))  # The titles too, for other scripts.
    letters = _letters(pc.field("name"))
    return open_table(facts, "names").to_table({"entity": pc.field("entity"), "title": letters}, letters.isin(wanted))


def _letters(text: pa.Array | pc.Expression) -> pa.Array | pc.Expression:
    return pc.replace_substring_regex(pc.utf8_lower(pc.utf8_normalize(text, "NFKD")), r" \(.*\)$|[^\pL\pN]+", "")


def _votes(facts: Path, bearers: pa.Table) -> dict[str, set[str]]:
    typed = open_table(facts, "types").to_table(filter=pc.field("entity").isin(pc.unique(bearers["entity"])))
    votes = defaultdict(set)
    for row in bearers.join(typed, "entity").to_pylist():
        votes[row["type"] or UNTYPED].add(row["title"])
    return votes


def _with_inherited(votes: dict[str, set[str]], hierarchy: TypeHierarchy) -> tuple[dict[str, set[str]], Counter[str]]:
    """The votes with those of subclasses added, and how many subclasses gave them to each type.

    All types lead up to a few such as "entity", so only a type of work, or one in use for these titles, inherits.
    """
    below = defaultdict(list)
    for name, above in hierarchy.superclasses(votes).items():
        for parent in above - {name}:
            below[parent].append(votes[name])
    totals, subclasses = defaultdict(set, votes), Counter[str]()
    for parent, inherited in below.items():
        own = votes.get(parent, set())
        total = own.union(*inherited)
        if WORK.search(parent) or len(own) >= LEAST_OWN_SHARE * len(total):
            totals[parent], subclasses[parent] = total, len(inherited)
    return totals, subclasses


def _untyped(facts: Path, bearers: pa.ChunkedArray) -> pa.Array:
    """Relations stand in for types: keep the entities that take part in those typical of the titles' bearers."""
    named = open_table(facts, "names").to_table(
        ["entity"], ~pc.field("entity").isin(pc.unique(read_table(facts, "types")["entity"]))
    )
    edges = read_table(facts, "edges")
    roles = pa.concat_tables(
        pa.table({"entity": edges[end], "role": pc.binary_join_element_wise(end, edges["relation"], " ")})
        for end in ("head", "tail")
    )
    roles = roles.group_by(["entity", "role"]).aggregate([])
    counts = _role_counts(roles, bearers)
    if not counts:
        return sorted_ids(named["entity"])
    leading = max(counts, key=lambda role: (counts[role], role.startswith("head"), role))
    shared = _role_counts(roles, roles.filter(pc.field("role") == leading)["entity"])
    overall = _role_counts(roles, roles["entity"])
    typical = [role for role, count in shared.items() if 3 * count >= overall[role]]
    entity = pc.field("entity")
    alike = entity.isin(roles.filter(pc.field("role").isin(typical))["entity"]) | ~entity.isin(roles["entity"])
    return sorted_ids(named.filter(alike)["entity"])


def _role_counts(roles: pa.Table, entities: pa.ChunkedArray) -> dict[str, int]:
    counts = pc.value_counts(roles.filter(pc.field("entity").isin(pc.unique(entities)))["role"])
    return {row["values"]: row["counts"] for row in counts.to_pylist()}
