"""The parser alone, without Spark."""

import json
import re
import tarfile
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.graph.facts import stage_files
from kgrec.assets.graph.predicates import Relations
from kgrec.assets.graph.statements import open_staging
from kgrec.assets.ingestion.rejects import open_reject_log
from kgrec.assets.ingestion.settings import GraphSource
from kgrec.models.errors import KgrecError
from tests.support.raw_files import freebase_dump, run_reader

LABEL = "<http://www.w3.org/2000/01/rdf-schema#label>"
EDGE = "<http://e/a> <http://e/b> <http://e/c> .\n"


def stage(source, files, out):
    relations = Relations(source.relations)
    with open_reject_log(source, out) as log:
        with open_staging(out, relations, log) as staging:
            stage_files(files, source, relations, staging, log)
        return log.summary(files, log.rows_in - log.dropped.total())


def staged(content, name="graph.nt", **settings):
    return run_reader(stage, GraphSource, content, name, **settings)


@pytest.fixture(scope="module")
def w3c(real_data):
    with tarfile.open(real_data / "w3c-ntriples.tar.gz") as archive:
        files = {m.name.rpartition("/")[2]: archive.extractfile(m).read().decode() for m in archive if m.isfile()}
    return {name: text for name, text in files.items() if name.endswith(".nt")}


def test_the_w3c_suites_valid_files_are_read_whole(w3c):
    valid = {name: text for name, text in w3c.items() if "-bad-" not in name}
    assert len(valid) >= 41
    for name, text in valid.items():
        statements = [line for line in re.split("[\r\n]", text) if line.strip() and not line.strip().startswith("#")]
        summary = staged(EDGE + text).summary
        assert (summary.rows_in, summary.counts["rejected"]) == (len(statements) + 1, 0), name


def test_the_w3c_suites_literals_keep_their_text(w3c):
    for name in (name for name in w3c if name.startswith("literal")):
        text = re.sub(r"(?<=> )<[^>]*>", LABEL, w3c[name], count=1)
        body = text[text.index('"') + 1 : text.rindex('"')]
        expected = body.encode("latin-1", "backslashreplace").decode("unicode_escape")
        assert staged(text).rows("names", "name") == [(expected,)], name


def test_the_w3c_suites_invalid_files_lose_no_good_line(w3c):
    invalid = [text for name, text in w3c.items() if "-bad-" in name]
    assert len(invalid) == 29
    for text in invalid:
        assert ("http://e/a", "http://e/b", "http://e/c") in staged(text + "\n" + EDGE * 50).rows("edges")


@given(st.text(st.characters(codec="utf-8"), min_size=1), st.booleans(), st.sampled_from([" ", "\t", "", " \t "]))
def test_any_name_survives_escaping_and_spacing(name, ascii_only, gap):
    line = gap.join(["<http://e/s>", LABEL, json.dumps(name, ensure_ascii=ascii_only) + "@en", "."])
    assert staged(line).rows("names") == [("http://e/s", name, False)]


@given(st.lists(st.sampled_from([*'<>"\\ \t\n.@#^:_a7é', "<http://e/s>", LABEL, "_:b", "\\u00", "/m/0", "ns:"])))
def test_noise_is_accounted_for_or_refused(pieces):
    for form in ("ntriples", "quadruples"):
        with suppress(KgrecError):
            result = staged("".join(pieces), format=form, max_reject_share=1)
            assert len(result.rows("rejects")) == result.summary.counts["rejected"]


def test_malformed_lines_are_rejected_with_their_numbers():
    bad = f'<http://e/s> {LABEL} "bad \\q" .\n\n# remark\n<http://e/s> <http://e/p> .\nwords\n'
    assert staged(EDGE * 100 + bad).rows("rejects", "line") == [(101,), (104,), (105,)]


def test_quads_prefixes_and_escaped_iris():
    content = "@prefix e: <http://e/> .\ne:a e:b e:c.\n"
    content += "<http://e/\\u0053> <http://e/b> _:x <http://e/g> . # remark\ne:a a e:T ."
    result = staged(content)
    assert result.rows("edges", "head", "tail") == [("http://e/a", "http://e/c"), ("http://e/S", "_:0.x")]
    assert result.rows("types") == [("http://e/a", "http://e/T")]


def test_blank_nodes_of_two_files_stay_apart():
    line = "<http://e/a> <http://e/b> _:x .\n"
    assert len(set(staged({"1.nt": line, "2.nt": line}).rows("edges", "tail"))) == 2


def test_wikidata():
    entity, direct = "http://www.wikidata.org/entity/", "http://www.wikidata.org/prop/direct/"
    facts = [
        f"<{direct}P57> <{entity}Q2>",
        f"<{direct}P31> <{entity}Q11424>",
        f'<{direct}P577> "1995-11-22T00:00:00Z"^^<http://www.w3.org/2001/XMLSchema#dateTime>',
        f"<{direct}P18> <http://commons.wikimedia.org/wiki/Special:FilePath/a.jpg>",
        f"<http://www.wikidata.org/prop/P57> <{entity}statement/Q1-a>",
        f'{LABEL} "Heat"@mul',
        '<http://www.w3.org/2004/02/skos/core#altLabel> "LA Heat"@en-GB',
    ]
    result = staged("".join(f"<{entity}Q1> {fact} .\n" for fact in facts))
    assert result.rows("edges") == [("Q1", "P57", "Q2")]
    assert (result.rows("types"), result.rows("years")) == ([("Q1", "Q11424")], [("Q1", 1995)])
    assert result.rows("names") == [("Q1", "Heat", False), ("Q1", "LA Heat", True)]


def test_dbpedia():
    resource, ontology = "http://dbpedia.org/resource/", "http://dbpedia.org/ontology/"
    facts = [
        f"<{ontology}director> <{resource}Mann>",
        f"<{ontology}wikiPageWikiLink> <{resource}Crime>",
        "<http://www.w3.org/2002/07/owl#sameAs> <http://e/heat>",
        f'<{ontology}releaseDate> "1995-12-15"',
        '<http://xmlns.com/foaf/0.1/name> "Heat"@en',
    ]
    result = staged("".join(f"<{resource}Heat> {fact} .\n" for fact in facts), relations=["director"])
    assert result.rows("edges") == [(f"{resource}Heat", f"{ontology}director", f"{resource}Mann")]
    assert (result.rows("names", "name"), result.rows("years", "year")) == ([("Heat",)], [(1995,)])


def test_freebases_bulk_is_skipped_unless_asked_for():
    dump = freebase_dump("""
        m.01 type.object.type music.recording
        m.01 type.object.name "Song"@en
        m.01 music.recording.artist m.02
        m.02 music.artist.genre m.03
        m.02 base.fans.band.fan m.04
    """)
    assert (staged(dump).rows("edges", "head"), staged(dump).rows("names")) == ([("m.02",)], [])
    asked = staged(dump, relations=["music.*"])
    assert (len(asked.rows("edges")), asked.rows("names", "name")) == (2, [("Song",)])


def test_the_real_samples_of_each_form(real_data):
    for path in (real_data / "freebase" / "samples").iterdir():
        summary = staged(path).summary
        assert summary.rows_in >= 100
        assert summary.counts["rejected"] == 0
