import pytest

from kgrec.assets.linking.entity_types import choose_entities
from kgrec.models.errors import KgrecError
from tests.support.stage_outputs import store

NAMES = {"f1": "Night Ferry", "f2": "Amélie's Day", "f3": "Tin Sky", "g": "Drama", "c": "Brazil", "p": "Ada Lind"}
KINDS = {"f": "film.film", "g": "film.film_genre", "c": "location.country", "p": "people.person"}
TYPES = [(entity, kind) for entity in NAMES for kind in (KINDS[entity[0]], "common.topic")]
EDGES = [("f1", "genre", "g"), ("f2", "genre", "g"), ("f2", "country", "c"), ("p", "directed", "f1")]


def choose(folder, titles, wanted=None, types=TYPES, names=NAMES):
    facts = store(folder, names=[(*pair, False) for pair in names.items()], types=types, subclasses=[], edges=EDGES)
    return choose_entities(facts, wanted, titles)


@pytest.mark.parametrize("titles", [["Drama", "Brazil", "Ada Lind", "Tin Sky [VHS]"], ["Drama"], ["Unheard Of"]])
def test_film_titles_match_films_only(tmp_path, titles):
    assert choose(tmp_path, titles).entities.to_pylist() == ["f1", "f2", "f3"]


def test_another_kind_of_catalogue_finds_its_type_and_hears_of_the_rest(tmp_path):
    artists = {f"a{number}": f"Группа {number}" for number in range(40)}
    films = {f"f{number}": f"Film {number}" for number in range(12)}
    types = [(entity, "music.artist") for entity in artists] + [(entity, "film.film") for entity in films]
    choice = choose(tmp_path, [*artists.values(), *films.values()], types=types, names=artists | films)
    assert choice.types == ["music.artist"]
    assert "12 of 52" in choice.warnings[0]


def test_without_types_relations_tell_the_kinds_apart(tmp_path):
    choice = choose(tmp_path, ["Night Ferry", "Amelie's Day (2001)", "Brazil"], types=[])
    assert choice.entities.to_pylist() == ["f1", "f2", "f3"]


def test_stated_types_are_used_and_checked(tmp_path):
    assert choose(tmp_path, ["Tin Sky"], ["people.person", "location.country"]).entities.to_pylist() == ["c", "p"]
    with pytest.raises(KgrecError, match=r"Did you mean 'film\.film'"):
        choose(tmp_path, [], ["film.flim"])


def wikidata(folder, types, subclasses):
    names = [(entity, f"Title {entity}", False) for entity in types]
    return store(folder, names=names, types=list(types.items()), subclasses=subclasses, edges=[])


@pytest.mark.parametrize("wanted", [None, ["Q11424"]])
@pytest.mark.parametrize("titles", [["Title a", "Title b"], ["Title c"], ["Title b", "Title song", "Title d"]])
def test_a_type_takes_in_its_subclasses(tmp_path, wanted, titles):
    types = {"a": "Q11424", "b": "Q2", "c": "Q3", "d": "Q29168811", "song": "Q4", "other": "Q9"}
    subclasses = [("Q2", "Q11424"), ("Q3", "Q2"), ("Q2", "Q3"), ("Q11424", "Q9"), ("Q4", "Q9")]
    choice = choose_entities(wikidata(tmp_path, types, subclasses), wanted, titles)
    assert (choice.types, choice.entities.to_pylist()) == (["Q11424"], ["a", "b", "c", "d"])


def test_a_catalogue_of_no_works_climbs_to_the_widest_type_that_it_uses(tmp_path):
    types = {"a": "band", "b": "rock band", "c": "rock band", "d": "duo", "e": "firm", "f": "group"}
    subclasses = [("rock band", "band"), ("duo", "band"), ("band", "group"), ("firm", "group")]
    choice = choose_entities(wikidata(tmp_path, types, subclasses), None, ["Title a", "Title b", "Title c"])
    assert (choice.types, choice.entities.to_pylist()) == (["band"], ["a", "b", "c", "d"])
