import json
import os
import shutil

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from hypothesis import given
from hypothesis import strategies as st

from kgrec.assets.stages.stage import Stage, materialise
from kgrec.assets.storage.code import code_digest
from kgrec.assets.storage.digests import output_digest, source_digest
from kgrec.assets.storage.store import Store
from kgrec.assets.summary import Summary
from kgrec.models.errors import KgrecError


def writing(name, text, needs=(), settings=None, **more):
    def compute(inputs, out):
        (out / "text").write_text(text() if callable(text) else text)
        return Summary(1, 1)

    return Stage(name, "", compute, ("kgrec.assets.summary",), needs, settings, **more)


def test_an_unchanged_stage_is_not_computed_again(tmp_path):
    store = Store(tmp_path)
    assert [materialise(writing("a", "x"), store)[1] for _ in range(2)] == [True, False]
    assert materialise(writing("a", "x", settings=1), store)[1]


def test_a_stage_follows_the_content_of_its_inputs(tmp_path):
    store, child = Store(tmp_path), writing("b", "y", needs=("a",))
    for settings, text, computed in [(1, "x", True), (2, "x", False), (3, "z", True)]:
        materialise(writing("a", text, settings=settings), store)
        assert materialise(child, store)[1] == computed


def test_a_stage_refuses_inputs_that_are_out_of_date(tmp_path):
    store = Store(tmp_path)
    for stage in (writing("a", "x"), writing("b", "y", needs=("a",)), writing("a", "z", settings=2)):
        materialise(stage, store)
    with pytest.raises(KgrecError, match="c needs b, which is missing or out of date"):
        materialise(writing("c", "", needs=("b",)), store)


def test_a_failure_leaves_the_earlier_output_and_no_litter(tmp_path):
    store = Store(tmp_path)
    earlier, _ = materialise(writing("a", "x"), store)
    with pytest.raises(ZeroDivisionError):
        materialise(writing("a", lambda: 1 / 0, settings=2), store)
    assert store.current("a") == earlier
    assert list((tmp_path / "a").glob("*/")) == [earlier.folder]


def test_a_source_that_changes_while_it_is_read_is_not_published(tmp_path):
    states = iter(range(2))
    with pytest.raises(KgrecError, match="changed while it was being read"):
        materialise(writing("a", "x", sources=lambda: next(states)), Store(tmp_path))
    assert Store(tmp_path).current("a") is None


def test_only_the_last_two_outputs_are_kept(tmp_path):
    outputs = [materialise(writing("a", str(n), settings=n), Store(tmp_path))[0] for n in range(4)]
    assert [output.folder.exists() for output in outputs] == [False, False, True, True]


def in_parts(inputs, out):
    (out / "rows.parquet").mkdir()
    for part in "ab":
        pq.write_table(pa.table({"user": [part]}), out / "rows.parquet" / f"{part}.parquet")
    return Summary(2, 2)


DAMAGES = {
    "a part is gone": lambda part: part.unlink(),
    "a part is cut short": lambda part: part.write_bytes(part.read_bytes()[:-9]),
    "a byte is wrong": lambda part: part.write_bytes(part.read_bytes().replace(b"a", b"z", 1)),
    "a part is there twice": lambda part: shutil.copy(part, part.with_name("a (copy).parquet")),
    "the table is gone": lambda part: shutil.rmtree(part.parent),
    "the folder is gone": lambda part: shutil.rmtree(part.parents[1]),
    **{
        f"the manifest is {text!r}": lambda part, text=text: (part.parents[2] / "current.json").write_text(text)
        for text in ("", "{}", "[]", "null", '{"format_version": 2, "fol')
    },
}


@pytest.mark.parametrize("damage", DAMAGES)
def test_a_damaged_output_is_not_built_on_and_is_rebuilt(tmp_path, damage, capsys):
    store, parent, child = Store(tmp_path), Stage("a", "", in_parts, ()), writing("b", "y", needs=("a",))
    whole, _ = materialise(parent, store)
    materialise(child, store)
    DAMAGES[damage](whole.folder / "rows.parquet" / "a.parquet")

    with pytest.raises(KgrecError, match="c needs a"):
        materialise(writing("c", "", needs=("a",)), store)
    rebuilt, computed = materialise(parent, store)
    assert computed and rebuilt.digest == whole.digest
    assert "damaged" in capsys.readouterr().err
    assert not materialise(child, store)[1]


def test_a_reader_is_told_of_damage_but_not_of_a_file_browsers_litter(tmp_path):
    store = Store(tmp_path)
    output, _ = materialise(writing("a", "x"), store)
    (output.folder / ".DS_Store").touch()
    assert store.require("a") == output
    (output.folder / "text").unlink()
    with pytest.raises(KgrecError, match=r"is damaged\. Rebuild it: kgrec run"):
        store.require("a")


def test_a_log_that_grows_while_it_is_read_is_read_again_by_the_next_run(tmp_path):
    log = []
    stage = writing("a", lambda: log.append(1) or "x", logs=lambda: bool(log))
    assert [materialise(stage, Store(tmp_path))[1] for _ in range(3)] == [True, True, False]


def test_a_newer_format_is_refused(tmp_path):
    materialise(writing("a", "x"), Store(tmp_path))
    manifest = tmp_path / "a" / "current.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | {"format_version": 99}))
    with pytest.raises(KgrecError, match=r"format 99.*Upgrade"):
        Store(tmp_path).current("a")


def test_an_edit_that_keeps_size_and_time_changes_a_sources_digest(tmp_path):
    source = tmp_path / "ratings.csv"
    source.write_text("a")
    before, status = source_digest(source, tmp_path / "notes"), source.stat()
    while source.stat().st_ctime_ns == status.st_ctime_ns:
        source.write_text("b")
        os.utime(source, ns=(status.st_atime_ns, status.st_mtime_ns))
    assert (after := source_digest(source, tmp_path / "notes")) != before
    next((tmp_path / "notes").iterdir()).write_text("")
    assert source_digest(source, tmp_path / "notes") == after


def test_a_models_code_digest_is_its_own():
    popularity, ease = (f"kgrec.models.baselines.{name}" for name in ("popularity", "ease"))
    assert code_digest(popularity) == code_digest(popularity, "kgrec.models.contract") != code_digest(popularity, ease)


ROWS = st.lists(
    st.tuples(st.text("ab", max_size=2), st.none() | st.integers(0, 3), st.none() | st.booleans()), min_size=1
)


@given(ROWS, st.randoms(use_true_random=False))
def test_a_spark_tables_digest_ignores_order_and_parts(tmp_path_factory, rows, random):
    schema = pa.schema({"user": pa.string(), "time": pa.int64(), "gate": pa.bool_()})

    def digest(*parts):
        folder = tmp_path_factory.mktemp("output") / "table.parquet"
        folder.mkdir()
        for number, part in enumerate(parts):
            records = [dict(zip(schema.names, row, strict=True)) for row in part]
            pq.write_table(pa.Table.from_pylist(records, schema), folder / f"part-{number}.parquet")
        return output_digest(folder.parent)

    shuffled, cut = random.sample(rows, len(rows)), random.randint(0, len(rows))
    assert digest(rows) == digest(shuffled[:cut], shuffled[cut:]) != digest([*rows[1:], ("c", *rows[0][1:])])
