import pickle
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

from kgrec.assets.linking.candidates import Candidates
from kgrec.assets.linking.learning import build_matcher
from kgrec.assets.linking.matcher import Listing
from kgrec.assets.linking.settings import LinkingSettings
from tests.support.stage_outputs import film_graph, store

FILMS = [
    ("harbour", "The Silent Harbour", 1984),
    ("harbour-2", "The Silent Harbour II: Low Tide", 1986),
    ("moth", "Moth Invader", 1979),
    ("orchard-old", "Winter Orchard", 1951),
    ("orchard-new", "Winter Orchard", 2011),
    ("cut", "The Last Cut", 2004),
    ("pluie", "La Cité des pluies", 1995),
    ("season", "Hunting Season 2", 2008),
    ("comet", "Comet Riders: The Return", 2001),
    ("lantern", "Lantern (1962 film)", None),
    ("wife", "The Baker's Wife", 1996),
    ("sonar", "Sonar Rangers: The Movie", 1996),
    ("undated", "Paper Mountain Railway", None),
]
PEOPLE = [
    ("orchard-old", "directed_by", "Ada Lind"),
    ("orchard-new", "directed_by", "Bo Marsh"),
    ("moth", "directed_by", "Cy Reed"),
]


def linker(folder, films, sample, **settings):
    ids = sorted(film for film, _, _ in films)
    matcher = build_matcher(Candidates(folder, pa.array(ids)), sample, LinkingSettings(**settings))

    def link(*item):
        match = matcher.match(Listing(*item))
        return ids[match.best] if match.status == "matched" else match.status

    return link


def invented_names(count):
    return ["".join(letters) for letters in np.random.default_rng(0).choice(list("bcdfgklmprstaeou"), (count, 14))]


@pytest.fixture(scope="module")
def graph(tmp_path_factory):
    return film_graph(tmp_path_factory.mktemp("graph"), FILMS, PEOPLE)


@pytest.fixture(scope="module")
def link(graph):
    return linker(graph, FILMS, [Listing("", 0, [("director", "Ada Lind")])])


@pytest.mark.parametrize(
    ("title", "film"),
    [
        ("Silent Harbour, The (1984)", "harbour"),
        ("SILENT HARBOUR [VHS]", "harbour"),
        ("The Silent Harbour - 25th Anniversary Special Edition DVD", "harbour"),
        ("The Silent Harbour: Foghorn Edition (The Criterion Collection) [Blu-ray", "harbour"),
        ("The Silent Harbuor", "harbour"),
        ("The Silent Harbour (1985)", "harbour"),
        ("The Silent Harbour, Part 1", "harbour"),
        ("Ann Vale's The Silent Harbour", "harbour"),
        ("Silent Harbour 2", "harbour-2"),
        ("Silent Harbour Part Two - Low Tide (Widescreen)", "harbour-2"),
        ("Winter Orchard (1951)", "orchard-old"),
        ("Winter Orchard 2011", "orchard-new"),
        ("Winter Orchard [VHS]", "orchard-old"),
        ("The Last Cut DVD", "cut"),
        ("Rain City (Cité des pluies, La) (1995)", "pluie"),
        ("Rain City (a.k.a. La cite des pluies)", "pluie"),
        ("Hunting Season 2 Blu-ray", "season"),
        ("Comet Riders (2001)", "comet"),
        ("Lantern (1962)", "lantern"),
        ("Paper Mountain Railway (1999)", "undated"),
        ("Paper Mountain Railwey", "undated"),
        ("The Silent Harbor (1984)", "harbour"),
        ("Moth Invadder", "moth"),
        ("The Silent Harbour (1987)", "harbour"),
        ("Ann Vale in the Silent Harbour (1984)", "harbour"),
        ("Sonar Rangers and the Deep Blue Movie (1996)", "sonar"),
        ("Moth Invader (The Night Trilogy, #2)", "moth"),
        ("Moth Invader (The Night Series #2)", "moth"),
        ("Moth Invader (Night Trilogy Book Two)", "moth"),
        ("Moth Invader (The Night Trilogy)", "moth"),
        ("Moth Invader: Book 2 of the Night Trilogy", "moth"),
        ("The Night Trilogy, Vol. II: Moth Invader", "moth"),
    ],
)
def test_variants_of_a_title_link(link, title, film):
    assert link(title) == film


@pytest.mark.parametrize(
    ("title", "status"),
    [
        ("The Silent Harbour III", "no match"),
        ("The Silent Harbour (Part 3)", "no match"),
        ("The Silent Harbour: Resurrection", "no match"),
        ("The Silent Harbour: Resurrection (1985)", "no match"),
        ("The Silent Harbour Too", "no match"),
        ("Moth Invaders", "no match"),
        ("Moth Invader 2: The Swarm", "no match"),
        ("Comet Riders", "no match"),
        ("Comet Riders: The Beginning (2001)", "no match"),
        ("The Rich Miller's Wife (1996)", "no match"),
        ("Galaxy Patrol: The Movie (1996)", "no match"),
        ("Something Else (Lantern)", "no match"),
        ("Goth Invader", "no match"),
        ("The Silent Barbour", "no match"),
        ("Winter Orchart", "no match"),
        ("Invader Moth (1979)", "no match"),
        ("Moth Invader 2 (1979)", "no match"),
        ("Ann Vale in the Silent Harbour", "no match"),
        ("Another Story (Moth Invader, #2) (1979)", "no match"),
        ("Moth Invader (The Night Trilogy, #1-3)", "series or set"),
        ("Moth Invader (The Moth Trilogy)", "series or set"),
        ("Moth Invader (The Complete Trilogy)", "series or set"),
        ("Moth Invader (Original Trilogy)", "series or set"),
        ("Moth Invader (Season 1, Vol. 2)", "series or set"),
        ("The Silent Harbour (1990)", "contradicted"),
        ("The Silent Harbour (2015)", "contradicted"),
        ("Lantern (2003)", "contradicted"),
        ("Winter Orchard", "ambiguous"),
        ("The Silent Harbour: Season 1", "series or set"),
        ("The Silent Harbour - The Complete Second Season (1984)", "series or set"),
        ("The Silent Harbour (TV Mini-Series)", "series or set"),
        ("The Silent Harbour (1984-1988)", "series or set"),
        ("The Silent Harbour Trilogy [DVD]", "series or set"),
        ("The Silent Harbour DVD Gift Set", "series or set"),
        ("The Silent Harbour 1 & 2", "series or set"),
        ("The Silent Harbour / Moth Invader", "series or set"),
        ("", "no match"),
    ],
)
def test_sequels_remakes_and_sets_do_not(link, title, status):
    assert link(title) == status


def test_a_director_tells_namesakes_apart_and_exposes_a_remake(link):
    assert link("Winter Orchard", 0, [("director", "Marsh, Bo J.")]) == "orchard-new"
    assert link("Moth Invader", 0, [("director", "Bo Marsh")]) == "contradicted"
    assert link("The Last Cut", 0, [("director", "Bo Marsh"), ("studio", "Cy Reed")]) == "cut"


def test_a_shared_director_does_not_make_a_sequel_or_a_remake_its_source(link):
    assert link("Moth Invader: Afterlife", 0, [("director", "Cy Reed")]) == "no match"
    assert link("Moth Invader", 2007, [("director", "Cy Reed")]) == "contradicted"


def test_a_year_or_a_director_backs_a_near_name(link):
    assert link("Goth Invader", 1979) == link("Goth Invader", 0, [("director", "Cy Reed")]) == "moth"


def test_near_names_link_in_a_catalogue_that_is_full_of_slips(tmp_path):
    films = [(f"f{number:03}", name, None) for number, name in enumerate(invented_names(400))]
    graph, slips = film_graph(tmp_path, films), [f"z{name[1:]}" for _, name, _ in films]
    spelt_well = [Listing(name) for _, name, _ in films[3:]] + [Listing(slip) for slip in slips[:3]]
    assert linker(graph, films, spelt_well)(slips[0]) == "no match"
    assert linker(graph, films, [Listing(slip) for slip in slips])(slips[0]) == "f000"


def test_the_copy_that_spark_sends_to_its_workers_matches_alike(graph):
    matcher = build_matcher(Candidates(graph, pa.array(sorted(film for film, _, _ in FILMS))), [], LinkingSettings())
    items = [Listing("Ann Vale in the Silent Harbour", 1984), Listing("Lantern", 1964), Listing("Moth Invadder")]
    assert list(map(pickle.loads(pickle.dumps(matcher)).match, items)) == list(map(matcher.match, items))


def test_an_undated_entity_suits_the_years_for_which_the_graph_lacks_dates(tmp_path):
    names = invented_names(300)
    films = [(f"f{number:03}", name, 1950 if number > 30 else None) for number, name in enumerate(names)]
    link = linker(film_graph(tmp_path, films), films, [Listing(name, year or 2020) for _, name, year in films[1:]])
    matched = [link(names[0][:2] + names[0][3:], year) for year in (2020, 1950)]
    assert matched == ["f000", "contradicted"]


def test_settings_move_the_limits(graph):
    link = linker(graph, FILMS, [], min_similarity=1, year_tolerance=5)
    assert (link("The Silent Harbuor"), link("Moth Invader", 1984)) == ("no match", "moth")


def test_aliases_link_but_yield_to_names(tmp_path):
    names = [
        ("a", "Night Ferry", False),
        ("a", "Dark Water", True),
        ("a", "Nachtboot", True),
        ("b", "Dark Water", False),
    ]
    link = linker(store(tmp_path, names=names, years=[], edges=[]), [("a", "", 0), ("b", "", 0)], [])
    assert (link("Nachtboot"), link("Dark Water")) == ("a", "b")


def test_columns_that_describe_the_edition_do_not_object(tmp_path):
    films = [(f"f{number}", name, 1950 + number) for number, name in enumerate(invented_names(40))]
    studios = [(film, "studio", name[::-1]) for film, name, _ in films]
    items = [Listing(name, 2005, [("studio", studios[0][2])]) for _, name, _ in films]
    link = linker(film_graph(tmp_path, films, studios), films, items)
    assert [link(*item) for item in items] == [film for film, _, _ in films]
    assert link(films[30][1], 1960) == "contradicted"


@pytest.mark.parametrize("stocked", ["Norway", "Peru"])
def test_namesakes_go_the_way_of_the_rest_of_the_catalogue(tmp_path, stocked):
    films = [(f"f{number:03}", name, 1990) for number, name in enumerate([*invented_names(400), "Twin", "Twin"])]
    countries = [(film, "country", ("Norway", "Peru")[number % 2]) for number, (film, _, _) in enumerate(films)]
    wanted = [film for film, fact in zip(films, countries, strict=True) if fact[2] == stocked]
    link = linker(film_graph(tmp_path, films, countries), films, [Listing(name) for _, name, _ in wanted])
    assert link("Twin") == wanted[-1][0]


def test_thousands_of_films_of_one_title(tmp_path):
    films = [(f"f{number}", "Hamlet", 1900 + number % 100) for number in range(5000)]
    people = [(film, "director", name) for (film, _, _), name in zip(films, invented_names(5000), strict=True)]
    items = [
        Listing("Hamlet", year, [("director", name)]) for (*_, year), (*_, name) in zip(films, people, strict=True)
    ]
    link = linker(film_graph(tmp_path, films, people), films, items)
    assert [link(*item) for item in items[::10]] == [film for film, _, _ in films[::10]]
    assert link("Hamlet (1948)") == "ambiguous"


def test_no_prior_makes_an_exact_name_a_misspelling_of_another(tmp_path):
    films = [("exact", "Winter Carnival", 1987), ("near", "Winter Carnivale", 1991)]
    candidates = Candidates(film_graph(tmp_path, films), pa.array(["exact", "near"]))
    matcher = build_matcher(candidates, [], LinkingSettings())
    priors = np.tile(np.float32([-15, 0]), (len(matcher.priors), 1))
    assert replace(matcher, priors=priors).match(Listing("Winter Carnival"))[:2] == ("matched", 0)
