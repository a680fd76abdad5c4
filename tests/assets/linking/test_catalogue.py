from kgrec.assets.linking.catalogue import gather_catalogue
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
