"""Refits that continue from their twins."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from kgrec.models.bundle import load_model, save_model
from kgrec.models.contract import Run
from kgrec.models.data.catalogue import Catalogue
from kgrec.models.data.renumbering import Renumbering
from kgrec.models.data.vocabulary import Vocabulary
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.fitting import fit_for_test, fit_model, refit_model
from kgrec.models.testing.contract import log
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.training import epochs
from kgrec.models.training.warm_start import Seen

DATA = planted_dataset().training
IS_LATE = (DATA.events.items >= 96) | (np.arange(len(DATA.events.items)) % 5 == 0)
EARLIER, LATER = replace(DATA, events=DATA.events.where(~IS_LATE)), replace(DATA, valid=None)
EVERYONE = np.arange(DATA.n_users)
SETTINGS = {"prkg-di": {"dim": 16, "epochs": 6, "learning_rate": 0.01}, "sasrec": {"dim": 16, "epochs": 16}}
both = pytest.mark.parametrize("name", SETTINGS)


@cache
def twin_of(name):
    return fit_model(name, SETTINGS[name], EARLIER, Run())


def scores(model, data=DATA):
    return model.score_items(data.users(EVERYONE))


def reversed_numbers(data):
    """The same data, with its items, entities and relations each numbered backwards, and where each item went."""
    graph, catalogue = data.graph, data.catalogue
    nodes = np.r_[np.arange(graph.n_items)[::-1], np.arange(graph.n_items, graph.n_nodes)[::-1]]
    heads, relations, tails = graph.triples.T
    triples = np.column_stack([nodes[heads], graph.n_relations - 1 - relations, nodes[tails]])
    items, ids = nodes[: graph.n_items], [catalogue.node_ids[node] for node in nodes]
    graph = replace(graph.with_triples(triples, graph.facts), editions=items[graph.editions[items]])
    catalogue = Catalogue(Vocabulary(ids[: graph.n_items]), graph, ids, ids, catalogue.relations[::-1])
    events = replace(data.events, items=items[data.events.items].astype(np.int32))
    anonymous = replace(data.anonymous, items=items[data.anonymous.items].astype(np.int32))
    return replace(data, catalogue=catalogue, events=events, anonymous=anonymous, valid=None), items


def test_the_record_tells_new_events_from_old():
    news = Seen.of(EARLIER).news(DATA, None)
    assert not news.events[~IS_LATE].any()
    assert news.events[IS_LATE].mean() > 0.9
    assert set(np.flatnonzero(news.first_liked)) == set(DATA.events.items) - set(EARLIER.events.items)


def test_timed_events_are_known_under_other_numbers():
    data = log().training
    moved, _ = reversed_numbers(data)
    moved = replace(moved, events=moved.events.take(np.arange(data.n_users)[::-1]))
    is_late = moved.events.times > np.median(data.events.times)
    seen = Seen.of(replace(data, events=data.events.where(data.events.times <= np.median(data.events.times))))
    found = seen.news(moved, Renumbering.between(data.catalogue, moved.catalogue)).events
    assert not found[~is_late].any()
    assert found[is_late].mean() > 0.85


def test_an_item_and_an_entity_with_one_id_stay_apart():
    graph = replace(DATA.graph.emptied(), n_items=2, n_nodes=4)
    earlier = Catalogue(Vocabulary("ab"), graph, list("abac"), list("abac"), ["by", "of"])
    later = Catalogue(Vocabulary("ca"), graph, list("cada"), list("cada"), ["in", "of"])
    found = Renumbering.between(earlier, later)
    assert (found.nodes.tolist(), found.relations.tolist()) == ([-1, 0, -1, 2], [-1, 1])


@both
def test_a_refit_learns_what_is_new_and_leaves_its_twin_alone(name, tmp_path):
    twin = twin_of(name)
    before = {key: array.copy() for key, array in twin.state().items()}
    warm, cold = refit_model(twin, LATER, Run()), fit_model(name, SETTINGS[name], LATER, Run(choices=twin.choices))
    np.testing.assert_equal(twin.state(), before)
    assert warm.choices == twin.choices
    old, found, wanted = (validation_score(model, DATA, "ndcg_at_20") for model in (twin, warm, cold))
    assert found > max(old, 0.93 * wanted)

    stored = load_model(json.loads(json.dumps(save_model(twin, tmp_path))), tmp_path, DATA.graph)
    np.testing.assert_array_equal(scores(refit_model(stored, LATER, Run())), scores(warm))
    np.testing.assert_allclose(scores(refit_model(warm, LATER, Run())), scores(warm), atol=1e-4)


@both
def test_rows_follow_their_ids_into_another_catalogue(name):
    timed = log().training
    twin, (moved, items) = fit_model(name, SETTINGS[name] | {"epochs": 1}, timed, Run()), reversed_numbers(timed)
    refit, users = refit_model(twin, moved, Run(), catalogue=timed.catalogue), np.arange(20)
    expected = twin.score_items(timed.users(users))
    np.testing.assert_allclose(refit.score_items(moved.users(users))[:, items], expected, atol=1e-3)


@both
def test_what_the_twins_catalogue_lacks_starts_fresh(name):
    twin, known = twin_of(name), DATA.catalogue
    ids = [f"gone {each}" if number % 4 == 0 else each for number, each in enumerate(known.node_ids)]
    earlier = Catalogue(Vocabulary(ids[: DATA.n_items]), known.graph, ids, ids, ["gone", *known.relations[1:]])
    refit = refit_model(twin, LATER, Run(), catalogue=earlier)
    assert validation_score(refit, DATA, "ndcg_at_20") > 0.9 * validation_score(twin, DATA, "ndcg_at_20")


@both
def test_a_model_that_was_saved_without_the_record_is_refitted_from_the_start(name):
    twin = twin_of(name)
    old = type(twin)(twin.settings)
    old.choices = twin.choices
    old.restore({key: array for key, array in twin.state().items() if not key.startswith("seen.")}, DATA.graph)
    cold = fit_model(name, SETTINGS[name], LATER, Run(choices=twin.choices))
    np.testing.assert_array_equal(scores(refit_model(old, LATER, Run())), scores(cold))


def test_a_crash_in_the_refit_for_the_test_repeats_no_epoch_of_the_first_fit(tmp_path, monkeypatch):
    monkeypatch.setattr(epochs, "WORK_PER_CHECKPOINT", 0)
    dataset, run, settings = log(), Run(checkpoint=tmp_path / "fit", keeps_checkpoint=True), {"dim": 8, "epochs": 3}
    first = fit_model("bpr", settings, dataset.training, run)

    def crash(epoch, figures):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        fit_for_test(first, dataset, replace(run, on_epoch=crash))
    monkeypatch.setattr("kgrec.models.training.loop.Loop.run_epoch", None)
    again = fit_model("bpr", settings, dataset.training, run)
    np.testing.assert_equal(again.state(), first.state())
