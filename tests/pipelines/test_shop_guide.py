"""docs/shop.md, step by step."""

import json
import shlex

import numpy as np
import pandas as pd

from kgrec.models.data.interactions import DAY
from kgrec.models.testing.planted import planted_log
from tests.support.manual import ROOT, examples
from tests.support.projects import KGREC, Folder
from tests.support.servers import free_port, running

GUIDE = ROOT / "docs" / "shop.md"
CATEGORIES = np.array(["coffee", "tea", "cocoa", "biscuits", "honey", "spices"])


def write_files(path):
    """Returns the catalogue, and the events of the last day, which are not in the file yet."""
    log, numbers = planted_log(n_users=400), np.arange(120)
    products = pd.DataFrame({"sku": [f"sku-{number:03}" for number in numbers], "category": CATEGORIES[numbers % 6]})
    products["title"] = [*(f"Green {kind} {n}" for n, kind in enumerate(products["category"][:-1])), "Postage"]
    products["brand"], products["price"] = [f"Brand {number % 10}" for number in numbers], 3 + numbers % 25 + 0.5
    products["in_stock"] = np.where(numbers % 7 == 0, "no", "yes")
    products.to_csv(path / "products.csv", index=False)
    events = pd.DataFrame(
        {
            "customer_id": [f"c{user}" if user >= 0 else None for user in log.rows.users],
            "sku": products["sku"].to_numpy()[log.rows.items],
            "event": np.array(list(log.traits.events))[log.details.events],
            "timestamp": pd.to_datetime(log.details.times, unit="ms").floor("s"),
        }
    )[log.rows.labels != 0].sort_values("timestamp")
    is_late = events["timestamp"] > events["timestamp"].max() - pd.Timedelta(DAY, "ms")
    events[~is_late].to_csv(path / "events.csv", index=False)
    (path / "kgrec.toml").write_text(examples(GUIDE, "toml")[0])
    return products.set_index("sku"), events[is_late]


def test_the_guide_leads_from_an_event_log_to_filtered_lists_and_a_retrained_champion(tmp_path):
    (products, last_day), shop = write_files(tmp_path), Folder(tmp_path, "shop")
    steps = [[shlex.split(line, comments=True)[1:] for line in each.splitlines()] for each in examples(GUIDE, "sh")]
    (train,), (explain, choose), (export,), (serve, post, get), (retrain, versions), (forget,) = steps

    done = shop.kgrec(*train)
    assert "Split by time" in done.stderr
    assert "Lists may hold repeats" in done.stderr
    metrics = shop.table("metrics").query("part == 'test' and metric == 'ndcg_at_20'").set_index("model")["value"]
    assert metrics["fusion"] > metrics["buy-again"] > metrics["trending"]

    assert "you bought" in shop.kgrec(*explain).stdout
    chosen = products.loc[[row["item"] for row in json.loads(shop.kgrec(*choose, "--format=json").stdout)]]
    assert (len(chosen), chosen["brand"].value_counts().max()) == (10, 2)
    assert chosen.eval("price < 20 and brand != 'Brand 1' and in_stock == 'yes'").all()

    shop.kgrec(*export)
    exported = products.loc[pd.read_csv(tmp_path / "lists.csv")["item"]]
    assert exported.eval("price >= 10 and in_stock == 'yes' and title != 'Postage'").all()

    port = free_port()
    with running([KGREC, *serve, f"--port={port}"], port, cwd=tmp_path) as client:
        before = client.get(get[0].partition("/")[2]).json()
        assert client.post("events", json=json.loads(post[2])).json()["accepted"] == 1
        after = client.get(get[0].partition("/")[2]).json()
    assert (before["basis"], after["basis"]) == ("popularity", "history")

    champion = shop.champion
    last_day.to_csv(tmp_path / "events.csv", mode="a", header=False, index=False)
    shop.kgrec(*retrain)
    assert shop.champion != champion
    assert "champion" in shop.kgrec(*versions).stdout
    assert "visitor-1" in set(shop.table("ratings")["user"])

    shop.kgrec(*forget)
    assert "User 'c17' is unknown" in shop.kgrec(*explain).stderr
