import bz2
import gzip
import io
import json
import lzma
import zipfile
from datetime import UTC, datetime

import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from kgrec.assets.ingestion import text
from kgrec.models.errors import KgrecError
from tests.support.raw_files import ratings

CLEAN = "user,item,rating,time\nNA,007,4.5,1260759144\nzoë,0195153448,3,1260759179\n"
ROWS = [("NA", "007", 4.5, 1260759144000), ("zoë", "0195153448", 3.0, 1260759179000)]
AMAZON = [("A1B2C3D4E5F6G7", "B00000AAAA", 5.0, 1081036800000), ("AZZ9Y8X7W6V5U", "012345678X", 4.0, 1224806400000)]


def rows(content, name="ratings.txt", **settings):
    result = ratings(content, name, **settings)
    assert not result.summary.warnings
    return result.rows("ratings", "user", "item", "rating", "time")


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("ratings.csv", data)
    return buffer.getvalue()


def parquet(**columns):
    buffer = io.BytesIO()
    pq.write_table(pa.table(columns), buffer)
    return buffer.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        *(CLEAN.replace(",", separator) for separator in ("\t", ";", "|", "::", " ", ", ")),
        CLEAN.replace(",", ";").replace("4.5", "4,5"),
        CLEAN.replace("4.5", '"4,5"'),
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.rstrip(),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("\n", "\n\n,,,\n"),
        "Ratings by user and item\nExported today,,,\n\n" + CLEAN,
        CLEAN.replace("user,item,rating,time", '"User-ID"," MOVIE id ",Stars,Timestamp'),
        CLEAN.replace("user,item,rating,time", "user_id:token,item_id:token,rating:float,timestamp:float"),
        CLEAN.replace("zoë", "user,item,rating,time\nzoë"),
        CLEAN.replace("1260759144", "1260759144000").replace("1260759179", "2009-12-14T03:52:59+01:00"),
        gzip.compress(CLEAN.encode(), mtime=0),
        bz2.compress(CLEAN.encode()),
        lzma.compress(CLEAN.encode()),
    ],
)
def test_ordinary_variation_gives_the_same_rows(content):
    assert rows(content) == ROWS


def test_zip_and_other_encodings():
    assert rows(zipped(CLEAN), "ratings.zip") == ROWS
    for encoding in ("latin-1", "utf-16"):
        assert rows(CLEAN.encode(encoding), encoding=encoding) == ROWS


def test_bytes_that_do_not_fit_name_the_line_and_the_key():
    with pytest.raises(KgrecError, match=r"ratings\.txt, line 3: .*`encoding`"):
        ratings(CLEAN.encode("latin-1"))
    with pytest.raises(KgrecError, match=r"line 1: .*`encoding`"):
        ratings("user,item\n1,2\n".encode("utf-16-le"))


def test_movielens_headerless_forms():
    expected = [("196", "242", 3.0, 881250949000)]
    assert rows("196\t242\t3\t881250949\n", "u.data") == expected
    assert rows("196::242::3::881250949\n") == expected


def test_amazon_in_each_year():
    assert rows("".join(f"{u},{i},{r},{t // 1000}\n" for u, i, r, t in AMAZON)) == AMAZON
    assert rows("".join(f"{i},{u},{r},{t // 1000}\n" for u, i, r, t in AMAZON)) == AMAZON
    of_2018 = [{"overall": r, "reviewerID": u, "asin": i, "unixReviewTime": t // 1000} for u, i, r, t in AMAZON]
    of_2023 = [{"rating": r, "asin": "x", "parent_asin": i, "user_id": u, "timestamp": t} for u, i, r, t in AMAZON]
    for records in (of_2018, of_2023):
        assert rows("\n".join(map(json.dumps, records))) == AMAZON


def test_book_crossing_with_escaped_quotes():
    content = '"User-ID";"ISBN";"Book-Rating"\r\n"7";"034545104X";"0"\r\n"8";"\\"0210000010";"9"\r\n'
    assert rows(content) == [("7", "034545104X", 0, None), ("8", '"0210000010', 9, None)]


def test_parquet_with_its_own_types():
    content = parquet(user=[7.0, 8.0], item=[1, 2], rating=[4, 5], time=[datetime.fromtimestamp(9e8, UTC), None])
    assert rows(content, "r.parquet") == [("7", "1", 4, 9e11), ("8", "2", 5, None)]
    with pytest.raises(KgrecError, match="not a whole, readable Parquet"):
        ratings(content[:-9], "r.parquet")


def test_an_unknown_headerless_file_is_never_guessed_at():
    with pytest.raises(KgrecError, match=r"no header, list the columns"):
        ratings("1,2,3\n4,5,1\n")
    assert rows("1,2,3\n4,5,1\n", columns=["item", "user", ""]) == [("2", "1", None, None), ("5", "4", None, None)]
    with pytest.raises(KgrecError, match="lists 2 columns, but the rows have 3"):
        ratings("1,2,3\n", columns=["user", "item"])


def test_columns_settle_unusual_and_ambiguous_headers():
    content = "who,book_id,movie_id\na,b,c\n"
    assert rows(content, columns={"user": "who", "item": "Movie ID"}) == [("a", "c", None, None)]
    for columns, message in [
        ({"user": "who"}, "both 'book_id' and 'movie_id'"),
        ({"user": "who", "rating": "stars"}, "no column named 'stars'"),
        ({"usr": "who"}, "Did you mean 'user'"),
    ]:
        with pytest.raises(KgrecError, match=message):
            ratings(content, columns=columns)


def test_an_ignored_role_is_not_the_unnamed_index_column():
    assert rows(",user,item,rating\n0,a,b,good\n", columns={"rating": ""}) == [("a", "b", None, None)]


def test_a_ready_made_split_keeps_parts_labels_and_order():
    files = {"a": "user,item,label\n1,1,1\n1,1,0.0\n", "b": "item\tuser\tlabel\n2\t1\ttrue\n"}
    result = ratings(files, train="a", test="b")
    expected = [("1", 1, "train", 1), ("1", 0, "train", 2), ("2", 1, "test", 3)]
    assert result.rows("ratings", "item", "label", "part", "line") == expected
    with pytest.raises(KgrecError, match="no `test` rows"):
        ratings(files | {"b": ""}, train="a", test="b")
    with pytest.raises(KgrecError, match="b has no label column"):
        ratings(files | {"b": "user,item\n1,2\n"}, train="a", test="b")


def test_an_empty_day_in_a_folder_is_only_a_warning():
    result = ratings({"1.csv": CLEAN, "2.csv": ""})
    assert (result.summary.rows_out, result.summary.warnings) == (2, ["2.csv has no rows."])


def test_malformed_lines_are_rejected_with_line_and_reason():
    bad = ["u,i,5", "u,,5,1", "u,i,NaN,1", "u,i,good,1", "u,i,5,soon", 'u,"i,5,1', "u,i,4,5,1"]
    result = ratings(CLEAN + "\n".join(bad) + "\nu,i,5,1" * 200)
    assert sorted(result.rows("rejects", "line", "reason", "text")) == [
        (4, "not 4 fields", bad[0]),
        (5, "no item", bad[1]),
        (6, "the rating is not a number", bad[2]),
        (7, "the rating is not a number", bad[3]),
        (8, "the time is not a date from 1900 to 2199", bad[4]),
        (9, "unbalanced quotes", bad[5]),
        (10, "not 4 fields", bad[6]),
    ]
    assert result.summary.rows_out == 202
    assert "Rejected 7 of 209" in result.summary.warnings[0]


def test_too_many_rejects_fail():
    with pytest.raises(KgrecError, match=r"2 of 4 lines.*line 4.*5%.*max_reject_share"):
        ratings(CLEAN + "x\ny\n")
    assert ratings(CLEAN + "x\ny\n", max_reject_share=0.5).summary.rows_out == 2


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "empty"),
        ("user,item\n", "empty"),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-12], "truncated"),
        (bz2.compress(CLEAN.encode())[:-12], "truncated"),
        (zipped(CLEAN), "workbook or an archive"),
        ('[{"user": 1, "item": 2}]', "JSON Lines"),
        ("user,item\n" + "x" * (5 << 20), "line 2: longer than the limit"),
        ("user,item" + ",x" * 3000, "limit of 2,000 columns"),
    ],
    ids=range(8),
)
def test_unreadable_files_fail_with_the_cause(content, cause):
    with pytest.raises(KgrecError, match=cause):
        ratings(content)


def test_a_file_that_expands_too_far_is_refused():
    with pytest.raises(KgrecError, match="expands past the limit"):
        ratings(gzip.compress(b"user,item\n" + (b"1" * 100_000 + b",2\n") * 400))


def test_a_key_that_a_log_gains_later_is_read(monkeypatch):
    records = [{"user": "u", "item": f"i{n}"} | ({"quantity": -1} if n >= 70 else {}) for n in range(99)]
    monkeypatch.setattr(text, "BLOCK_BYTES", 600)
    read = ratings("\n".join(map(json.dumps, records)), "log.jsonl").rows("ratings", "item", "quantity")
    assert [quantity for _, quantity in read] == [None] * 70 + [-1] * 29


def test_json_is_read_alike_by_arrow_and_by_python(monkeypatch):
    records = [{"user": 10**15 + n, "item": f"é{n}", "rating": n % 5 + 0.5, "text": {"a": [n]}} for n in range(60)]
    records[25] = {"user": "007", "item": 7, "rating": "4"}
    content = "\n".join([*map(json.dumps, records[:40]), "{broken", *map(json.dumps, records[40:])])
    whole = ratings(content)
    monkeypatch.setattr(text, "BLOCK_BYTES", 600)
    assert ratings(content).tables == whole.tables
    assert whole.rows("ratings", "user", "item", "rating")[25] == ("007", "7", 4)
    assert whole.rows("rejects", "line") == [(41,)]


@pytest.mark.parametrize(
    ("path", "settings", "count"),
    [
        ("amazon-movies/ratings.csv.gz", {}, 58_074),
        ("lastfm/user_artists.dat", {}, 92_834),
        ("ml-latest-small/ratings.csv.gz", {}, 100_004),
        ("book-crossing/BX-Book-Ratings.slice.csv.gz", {"encoding": "latin-1"}, 39_268),
        ("book-crossing/ratings_final.txt.gz", {"columns": ["user", "item", "label"]}, 139_746),
    ],
)
def test_real_ratings(real_data, path, settings, count):
    summary = ratings(real_data / path, **settings).summary
    assert (summary.rows_out, summary.warnings) == (count, [])
