"""A small shop: its item file, bundles trained on its events, and a project that serves them."""

from dataclasses import replace
from functools import cache

import pandas as pd

from kgrec.assets.ingestion.items import load_items
from kgrec.assets.ingestion.settings import ItemsSource
from kgrec.assets.project import load_project
from kgrec.models.contract import Run
from kgrec.models.data.catalogue import build_catalogue
from kgrec.models.fitting import fit_model
from kgrec.models.system.scratch import scratch_folder
from kgrec.models.testing.planted import bundle_of, planted_log

BRANDS = ["Acme", "Birch", "Cobalt", "Dune", "Elm", "Fjord"]
THINGS = ["kettle", "lamp", "rug", "vase", "clock", "stool", "bowl", "shelf", "mirror", "basket", "throw"]
SETTINGS = '[datasets.shop]\nratings = { path = "events.csv" }\nitems = { path = "items.csv" }\n'


def shop_items():
    """Users keep mostly to one brand. Every tenth item is out of stock."""
    return pd.DataFrame(
        {
            "item": f"i{n:03}",
            "title": f"{BRANDS[n % 6]} {THINGS[n % 11]} {n}",
            "brand": BRANDS[n % 6],
            "tags": "|".join(["home", *(["gift"] if n % 4 == 0 else []), *(["sale"] if n % 5 == 0 else [])]),
            "price": 1.5 + n % 37,
            "added": f"2021-{1 + n % 12:02}-15",
            "in_stock": "no" if n % 10 == 9 else "yes",
        }
        for n in range(120)
    ).set_index("item")


def item_tables(items):
    with scratch_folder() as folder:
        items.to_csv(folder / "items.csv")
        return load_items(ItemsSource(path="items.csv"), folder, folder)


@cache
def shop_bundle(name="ease", repeats=False):
    tables = item_tables(shop_items())
    facts = tables.attributes.to_pandas().assign(tail=lambda rows: rows["attribute"] + ":" + rows["value"])
    links = tables.columns.select(["item", "title"]).to_pandas().assign(entity="", name="")
    triples = facts.rename(columns={"item": "head", "attribute": "relation"}).assign(head_is_item=True)
    catalogue = build_catalogue(links, triples, facts.rename(columns={"tail": "entity", "value": "name"}))
    dataset = replace(planted_log(repeats=repeats), catalogue=replace(catalogue, attributes=tables.columns))
    return bundle_of(fit_model(name, None, dataset.training, Run()), dataset)


def shop_project(folder, store, settings=""):
    (folder / "kgrec.toml").write_text(f'tracking_uri = "{store}"\n{SETTINGS}{settings}')
    shop_items().to_csv(folder / "items.csv")
    return load_project(folder / "kgrec.toml")


@cache
def shop_registry(folder):
    """The tracking URI of a store where `shop` has version 1 (ease, the champion) and 2 (trending)."""
    from kgrec.models.registry import open_client

    store = f"sqlite:///{folder}/shop.db"
    client = open_client(store)
    client.create_registered_model("shop")
    for name in ("ease", "trending"):
        shop_bundle(name).save(folder / f"shop-{name}" / "bundle")
        version = client.create_model_version("shop", (folder / f"shop-{name}").as_uri())
        client.set_registered_model_alias("shop", name, version.version)
    client.set_registered_model_alias("shop", "champion", "1")
    return store


def ids(answer):
    return [place["item"] for place in answer["items"]] if isinstance(answer, dict) else [p.item for p in answer.items]
