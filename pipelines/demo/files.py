"""The demo world as raw files: two CSV files and a gzipped dump in Freebase's form."""

import csv
import gzip
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

from kgrec.pipelines.demo.world import GENRES, World, make_world

DATASET = "demo"
FOLDER = "demo-data"
SETTINGS = f"""\
# Written by `kgrec demo`. The files that it names are synthetic.
[datasets.{DATASET}]
ratings = {{ path = "{FOLDER}/ratings.csv", threshold = 4 }}
items = {{ path = "{FOLDER}/products.csv" }}
graph = {{ path = "{FOLDER}/films.nt.gz" }}
split = {{ method = "random" }}  # Its times are made up, and foretell nothing.
"""


def write_demo(config: Path) -> None:
    world, folder = make_world(), config.parent / FOLDER
    folder.mkdir(parents=True, exist_ok=True)
    _write_csv(folder / "ratings.csv", ("user", "item", "rating", "timestamp"), world.ratings)
    _write_csv(folder / "products.csv", ("item", "title"), ((listed.code, listed.title) for listed in world.products))
    lines = (f"{_iri(subject)}\t{_iri(predicate)}\t{value}\t.\n" for subject, predicate, value in _facts(world))
    (folder / "films.nt.gz").write_bytes(gzip.compress("".join(lines).encode(), mtime=0))
    config.write_text(SETTINGS, encoding="utf-8")


def _write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    with path.open("w", newline="", encoding="utf-8") as file:
        csv.writer(file).writerows([header, *rows])


def _iri(name: str) -> str:
    return f"<http://rdf.freebase.com/ns/{name}>"


def _facts(world: World) -> Iterator[tuple[str, str, str]]:
    named = {
        ("f", "film.film"): [film.name for film in world.films],
        ("p", "people.person"): world.people,
        ("g", "film.film_genre"): GENRES,
    }
    for (letter, kind), names in named.items():
        for number, name in enumerate(names):
            yield f"m.demo_{letter}{number}", "type.object.name", f'"{name}"@en'
            yield f"m.demo_{letter}{number}", "type.object.type", _iri(kind)
    for number, film in enumerate(world.films):
        subject = f"m.demo_f{number}"
        yield subject, "film.film.initial_release_date", f'"{film.year}"^^<http://www.w3.org/2001/XMLSchema#gYear>'
        yield subject, "film.film.genre", _iri(f"m.demo_g{film.genre}")
        yield subject, "film.film.directed_by", _iri(f"m.demo_p{film.director}")
        for actor in film.cast:
            role = f"m.demo_r{number}_{actor}"  # A nameless mediator, as in Freebase.
            yield subject, "film.film.starring", _iri(role)
            yield role, "film.performance.actor", _iri(f"m.demo_p{actor}")
