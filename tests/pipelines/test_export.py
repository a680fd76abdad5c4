from dataclasses import replace

import pandas as pd
import pytest

from kgrec.models import Recommender
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.errors import KgrecError
from kgrec.pipelines.export import export_recommendations, read_users
from tests.support.served import served_bundle, with_titles
from tests.support.shop import shop_bundle

AWKWARD = 'Say "no",\nAmélie'


@pytest.fixture(scope="module")
def recommender():
    return Recommender(with_titles(served_bundle(), {39: "=1+1", 46: AWKWARD}))


@pytest.mark.parametrize(("name", "formula"), [("top.parquet", "=1+1"), ("top.csv", "'=1+1")])
def test_every_user_gets_the_list_that_recommend_gives(recommender, tmp_path, monkeypatch, name, formula):
    monkeypatch.setattr("kgrec.models.serving.batches.MOST_PLACES", 100)
    path = tmp_path / "new [1]" / name
    assert export_recommendations(recommender, path, 3) == 3 * len(recommender.users)
    with path.open("rb") as file:
        table = pd.read_csv(file, dtype={"user": str}) if name.endswith("csv") else pd.read_parquet(file)
    assert table.groupby("user")["item"].agg(list).to_dict() == {
        user: [place.item for place in recommender.recommend(user, k=3).items] for user in recommender.users
    }
    assert {formula, AWKWARD} <= set(table["title"])
    assert list(path.parent.iterdir()) == [path]


def test_a_failure_leaves_the_old_file(recommender, tmp_path):
    path = tmp_path / "top.csv"
    path.write_text("yesterday's")
    with pytest.raises(KgrecError, match="k is 0"):
        export_recommendations(recommender, path, 0)
    assert {file.name: file.read_text() for file in tmp_path.iterdir()} == {"top.csv": "yesterday's"}


@pytest.mark.parametrize(
    ("name", "message"),
    [("top.xlsx", r"\.parquet or \.csv"), ("file/top.csv", "not be written"), ("folder.csv", "not be written")],
)
def test_a_bad_path_is_refused(recommender, tmp_path, name, message):
    (tmp_path / "file").touch()
    (tmp_path / "folder.csv").mkdir()
    with pytest.raises(KgrecError, match=message):
        export_recommendations(recommender, tmp_path / name, 3)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("name", ["top.csv", "top.parquet"])
def test_chosen_users_get_their_lists_under_the_rules_with_attributes(tmp_path, name):
    shop, path = Recommender(shop_bundle()), tmp_path / name
    (tmp_path / "users.txt").write_text("u007\r\nnobody\n\nu003\nu007\n")
    users, rules = read_users(tmp_path / "users.txt"), {"where": "price < 20", "max_per": "brand=2", "offset": 1}
    export_recommendations(shop, path, 4, users, attributes=["price", "tags", "added"], **rules)
    table = pd.read_csv(path) if name.endswith("csv") else pd.read_parquet(path)
    assert table[["user", "rank", "item", "basis", "price"]].to_numpy().tolist() == [
        [user, place.rank, place.item, answer.basis, place.attributes["price"]]
        for user in ("u007", "nobody", "u003")
        for answer in [shop.recommend(user, k=4, attributes="price", **rules)]
        for place in answer.items
    ]
    assert all("home" in tags for tags in table["tags"])


def test_anonymous_visitors_and_erased_users_get_no_rows(tmp_path):
    bundle = served_bundle()
    recommender = Recommender(replace(bundle, users=Vocabulary(["session:1", None, *bundle.users.ids[2:]])))
    export_recommendations(recommender, tmp_path / "top.parquet", 1)
    assert pd.read_parquet(tmp_path / "top.parquet")["user"].tolist() == recommender.users == bundle.users.ids[2:]


@pytest.mark.parametrize(("users", "only", "n_rows"), [([], None, 0), (["nobody"], None, 2), (None, [], 0)])
def test_no_known_user_or_no_item_still_gives_a_file(recommender, tmp_path, users, only, n_rows):
    export_recommendations(recommender, tmp_path / "top.csv", 2, users, only=only)
    assert pd.read_csv(tmp_path / "top.csv").shape == (n_rows, 6)
