"""Commands that answer from a registered model: recommend, similar and export."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from kgrec.models.errors import KgrecError
from kgrec.pipelines.cli.options import Config, Count, Dataset, Format, Formats, ModelAlias

if TYPE_CHECKING:
    from kgrec.models.serving.results import Answer


def _repeated(name: str, metavar: str, meaning: str) -> Any:
    return typer.Option(name, metavar=metavar, help=f"{meaning} Repeats.")


Explain = Annotated[bool, typer.Option("--explain", help="Say why each item is there.")]
Only = Annotated[list[str] | None, _repeated("--only", "ITEM", "Choose among these items only.")]
Exclude = Annotated[list[str] | None, _repeated("--exclude", "ITEM", "Leave this item out.")]
Where = Annotated[list[str] | None, _repeated("--where", "CONDITION", 'What every item must meet, as "price < 20".')]
MaxPer = Annotated[list[str] | None, _repeated("--max-per", "COLUMN=N", "At most N items of one value, as brand=2.")]
Boost = Annotated[list[str] | None, _repeated("--boost", "CONDITION:N", 'Move items up N times, as "margin > 5: 3".')]
Columns = Annotated[list[str] | None, _repeated("--attribute", "COLUMN", "Give this column of the catalogue too.")]
Offset = Annotated[int, typer.Option(min=0, help="Pass over this many places.")]
Repeats = Annotated[bool | None, typer.Option("--repeats/--no-repeats", help="Allow what the user already had.")]


def recommend(
    dataset: Dataset,
    user: Annotated[str | None, typer.Option(metavar="ID", help="A user from the ratings.")] = None,
    liked: Annotated[list[str] | None, _repeated("--liked", "ITEM", "An id or a title.")] = None,
    session: Annotated[
        list[str] | None, _repeated("--session", "[EVENT=]ITEM", "What just happened, in order.")
    ] = None,
    k: Count = 10,
    model: ModelAlias = "champion",
    explain: Explain = False,
    only: Only = None,
    exclude: Exclude = None,
    where: Where = None,
    max_per: MaxPer = None,
    boost: Boost = None,
    repeats: Repeats = None,
    offset: Offset = 0,
    attributes: Columns = None,
    form: Formats = Format.TABLE,
    config: Config = None,
) -> None:
    """Recommend to a known user, or to someone who likes some items."""
    if user is None and not liked and not session:
        raise KgrecError("Say who the list is for, with --user ID or --liked ITEM.")
    from kgrec.pipelines.current import load_current

    options = _options(only, exclude, where, max_per, boost, offset, attributes)
    events = [_event(text) for text in session or ()]
    answer = load_current(dataset, model, config).recommend(
        user, liked or (), k, explain=explain, session=events, repeats=repeats, **options
    )
    _print_answer(answer, explain, form)


def similar(
    dataset: Dataset,
    item: Annotated[str, typer.Argument(help="An id or a title.")],
    k: Count = 10,
    model: ModelAlias = "champion",
    explain: Explain = False,
    only: Only = None,
    exclude: Exclude = None,
    where: Where = None,
    max_per: MaxPer = None,
    boost: Boost = None,
    offset: Offset = 0,
    attributes: Columns = None,
    form: Formats = Format.TABLE,
    config: Config = None,
) -> None:
    """List the items most like one item."""
    from kgrec.pipelines.current import load_current

    options = _options(only, exclude, where, max_per, boost, offset, attributes)
    _print_answer(load_current(dataset, model, config).similar(item, k, explain=explain, **options), explain, form)


def export(
    dataset: Dataset,
    path: Annotated[Path, typer.Argument(help="A .parquet or .csv file to write.")],
    k: Count = 10,
    model: ModelAlias = "champion",
    users: Annotated[Path | None, typer.Option(metavar="FILE", help="Only these users: one id a line.")] = None,
    only: Only = None,
    exclude: Exclude = None,
    where: Where = None,
    max_per: MaxPer = None,
    boost: Boost = None,
    repeats: Repeats = None,
    offset: Offset = 0,
    attributes: Columns = None,
    config: Config = None,
) -> None:
    """Write every user's top K to a file."""
    from kgrec.models.system.progress import remark
    from kgrec.pipelines.current import load_current
    from kgrec.pipelines.export import export_recommendations, read_users

    options = _options(only, exclude, where, max_per, boost, offset, attributes)
    named, recommender = None if users is None else read_users(users), load_current(dataset, model, config)
    for note in recommender.notes_on(**options):
        remark(note)
    if unknown := sorted(set(map(recommender.indexes.user_id, named or ())) - set(recommender.users)):
        remark(f"{len(unknown):,} of those users are unknown, such as '{unknown[0]}'. Their lists rest on popularity.")
    export_recommendations(recommender, path, k, named, repeats=repeats, **options)
    remark(f"Wrote the top {k} of {len(recommender.users if named is None else named):,} users to {path}.")


def _options(
    only: list[str] | None,
    exclude: list[str] | None,
    where: list[str] | None,
    max_per: list[str] | None,
    boost: list[str] | None,
    offset: int,
    attributes: list[str] | None,
) -> dict[str, Any]:
    items = {"only": only or None, "exclude": exclude or (), "attributes": attributes or ()}
    return {**items, "where": where, "max_per": max_per, "boost": boost, "offset": offset}


def _event(text: str) -> dict[str, str]:
    event, equals, item = text.partition("=")
    return {"event": event, "item": item} if equals else {"item": text}


def _print_answer(answer: "Answer", explain: bool, form: Format) -> None:
    import pyarrow as pa

    from kgrec.models.system.progress import remark
    from kgrec.pipelines.cli.printing import print_rows

    columns = {"rank": pa.int64(), "item": pa.string(), "title": pa.string(), "score": pa.float64()}
    rows = pa.table(
        {name: pa.array([getattr(place, name) for place in answer.items], kind) for name, kind in columns.items()}
    )
    for name in answer.items[0].attributes if answer.items else ():
        cells = [place.attributes[name] for place in answer.items]
        if name not in ("item", "title"):
            joined = ["|".join(cell) if isinstance(cell, list) and form != Format.JSON else cell for cell in cells]
            rows = rows.append_column(f"item_{name}" if name in (*columns, "reasons") else name, [joined])
    if explain:
        reasons = [[reason.text for reason in place.reasons] for place in answer.items]
        separator = "\n" if form == Format.TABLE else "; "
        rows = rows.append_column("reasons", [reasons if form == Format.JSON else list(map(separator.join, reasons))])
    for note in answer.notes:
        remark(note)
    print_rows(rows, form)
    if answer.relations:
        weights = ", ".join(f"{each.name} ({each.weight:.0%})" for each in answer.relations)
        remark(f"Relations that weigh most here: {weights}")
