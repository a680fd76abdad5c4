from pathlib import Path
from tempfile import mkdtemp

import pyarrow.parquet as pq
import pytest

from kgrec.assets.ingestion.items import read_items
from kgrec.assets.ingestion.ratings import read_ratings
from kgrec.assets.ingestion.settings import ItemsSource, RatingsSource
from kgrec.assets.ingestion.sources import source_files
from kgrec.assets.linking.catalogue import gather_catalogue
from kgrec.assets.tables import ITEM_COLUMNS, table_path
from kgrec.models.errors import KgrecError
from tests.support.stage_outputs import sorted_rows, store


def test_the_catalogue_holds_the_items_of_all_three_sources(tmp_path):
    source = store(
        tmp_path,
        ratings=[("u", "7"), ("v", "7"), ("u", "007")],
        items=[("7", "Tin Sky", 1999), ("8", None)],
        given_links=[("9", "e"), ("8", "")],
    )
    summary = gather_catalogue(source, source, source, tmp_path)
    rows = sorted_rows(tmp_path, "catalogue")
    assert dict(zip(rows["item"], rows["title"], strict=True)) == {"007": "", "7": "Tin Sky", "8": "", "9": ""}
    assert list(summary.counts.values()) == [2, 1, 1, 1, 2]
    assert not summary.warnings


def test_files_with_other_ids_get_a_warning(tmp_path):
    source = store(tmp_path, ratings=[("u", "7")], items=[("tt7", "Tin Sky")])
    assert "same item ids" in gather_catalogue(source, source, None, tmp_path).warnings[0]


def catalogue(folder, log, listing=None, **settings):
    (folder / "r.csv").write_text(log)
    source, outs = RatingsSource(path="r.csv"), [Path(mkdtemp(dir=folder)) for _ in range(3)]
    read_ratings(source, source_files(source, folder, folder), outs[0])
    if listing:
        (folder / "i.csv").write_text(listing)
        source = ItemsSource(path="i.csv", **settings)
        read_items(source, source_files(source, folder, folder), outs[1])
    gather_catalogue(outs[0], listing and outs[1], None, outs[2])
    return pq.read_table(table_path(outs[2], ITEM_COLUMNS)).to_pydict()


def test_typed_columns_come_from_the_item_file_or_else_the_log(tmp_path):
    log = "user,item,price\nu,c,3\nu,a,4\n"
    columns = catalogue(tmp_path, log, "item,stock,price\nb,0,2\na,5,1\n")
    assert (columns["item"], columns["available"], columns["price"]) == (
        list("abc"),
        [True, False, False],
        [1, 2, None],
    )
    columns = catalogue(tmp_path, log)
    assert (columns["available"], columns["price"]) == ([True, True], [4, 3])


def test_two_columns_of_ids_are_told_apart_by_the_ratings_or_the_user(tmp_path):
    listing = "id,book_id,title\n1,9001,One\n2,3,Two\n3,9003,Three\n"
    assert catalogue(tmp_path, "user,item\nu,3\nu,9001\n", listing)["title"][0] == "Two"
    with pytest.raises(KgrecError, match="both 'book_id' and 'id'"):
        catalogue(tmp_path, "user,item\nu,2\nu,3\n", listing)
    assert catalogue(tmp_path, "user,item\nu,2\nu,3\n", listing, columns={"item": "id"})["title"][2] == "Three"
