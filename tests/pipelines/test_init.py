import pytest

from kgrec.assets.project import load_project
from kgrec.pipelines.cli.starting import init

LOG, PRODUCTS = "customer_id,sku,qty\n1,a,2\n", "sku,name,brand\na,Pen,Acme\n"


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"orders.csv": LOG, "notes.txt": "call Bo\n", "old/few.csv": LOG[:-1]}, {"ratings": "orders.csv"}),
        (
            {
                "log/2024-01-01.csv": LOG,
                "log/2024-02-11.csv": LOG,
                'my "range".csv': PRODUCTS,
                "users.csv": "id,name\n1,Bo\n",
            },
            {"ratings": "log/*.csv", "items": 'my "range".csv'},
        ),
        ({"day=1/part-0a.csv": LOG, "day=2/part-0b.csv": LOG}, {"ratings": "day=*/*.csv"}),
        (
            {"train.csv": LOG, "test.csv": LOG, "kg.txt": "0\t1\t2\n", "item2entity.txt": "5\t0\n", "x.txt": "1 2\n"},
            {"ratings": "train.csv test.csv", "graph": "kg.txt", "links": "item2entity.txt"},
        ),
        ({"g.nt": "<a:a> <a:b> <a:c> .\n"}, {"ratings": "ratings.csv", "graph": "g.nt"}),
    ],
)
def test_the_settings_name_the_files_in_the_folder(tmp_path, files, expected):
    for name, text in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(text)
    init(None, tmp_path / "kgrec.toml")
    (dataset,) = load_project(tmp_path / "kgrec.toml").settings.datasets.values()
    sources = {kind: getattr(dataset, kind) for kind in ("ratings", "items", "graph", "links")}
    assert {kind: " ".join(source.locations().values()) for kind, source in sources.items() if source} == expected
