"""Whether removing the cited liked items lowers a recommendation more than removing as many others."""

import argparse
import time
from collections.abc import Iterator

import numpy as np
import pandas as pd

from benchmarks.accuracy import fitted
from benchmarks.datasets import load, prepared
from kgrec.models import Recommendation, Recommender
from kgrec.models.arrays import Array
from kgrec.models.bundle import Bundle
from kgrec.models.serving.histories import Histories
from kgrec.models.serving.profiles import as_users

LEAST_LIKES = 6
PLACES = 3


def removals(bundle: Bundle, liked: Array, place: Recommendation, random: np.random.Generator) -> dict[str, Array]:
    """The cited items, and as many uncited ones chosen in two ways."""
    cited = bundle.catalogue.items.numbers(reason.liked.item for reason in place.reasons if reason.liked)
    others = np.setdiff1d(liked, cited)
    counts = np.bincount(bundle.history.items)[others]
    return {
        "cited": cited,
        "random": random.choice(others, len(cited), replace=False),
        "popular": others[np.argsort(-counts, kind="stable")[: len(cited)]],
    }


def trials(bundle: Bundle, n_users: int) -> Iterator[dict[str, float]]:
    """One for each of the top places of a seeded sample of users."""
    recommender, random = Recommender(bundle), np.random.default_rng(0)
    recommender.warm_up()
    catalogue = bundle.catalogue
    likes = bundle.history.likes().matrix(len(catalogue.items))
    ids, relations = catalogue.node_ids, catalogue.relations
    triples = {(ids[head], relations[relation], ids[tail]) for head, relation, tail in catalogue.graph.triples.tolist()}
    eligible = np.flatnonzero(np.diff(likes.indptr)[: bundle.n_trained_users] >= LEAST_LIKES)
    for user in random.permutation(eligible)[:n_users]:
        profile = Histories(recommender.indexes, recommender.types, None).profile(bundle.users.ids[user])
        liked, started = profile.liked, time.process_time()
        answer = recommender.recommend(bundle.users.ids[user], k=PLACES, explain=True)
        milliseconds = 1000 * (time.process_time() - started)
        for place in answer.items:
            removed = removals(bundle, liked, place, random)
            own_likes = profile.likes
            histories = [own_likes, *(own_likes.where(~np.isin(own_likes.items, gone)) for gone in removed.values())]
            scores = bundle.model.score_items(as_users([profile] * len(histories), len(catalogue.items), histories))
            own = scores[:, catalogue.items.numbers([place.item])[0]]
            falls = dict(zip(removed, (own[0] - own[1:]) / scores[0].std(), strict=True))
            facts = [(fact.head, fact.relation, fact.tail) for reason in place.reasons for fact in reason.path]
            yield {
                **falls,
                "beats both": falls["cited"] > max(falls["random"], falls["popular"]),
                "cites items": len(removed["cited"]) > 0,
                "cites path": bool(facts),
                "false facts": sum(fact not in triples for fact in facts),
                "CPU ms": milliseconds,
            }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--dataset", default="lastfm", help="a name in benchmarks/datasets.toml")
    parser.add_argument("--models", nargs="+", default=["ease", "transe-cf", "prkg-di", "fusion"])
    parser.add_argument("--users", type=int, default=100)
    arguments = parser.parse_args()
    dataset, source = load(arguments.dataset), prepared(arguments.dataset, 0)
    means = {
        name: pd.DataFrame(trials(fitted(name, {}, dataset, source, 0, "ndcg_at_20"), arguments.users)).mean()
        for name in arguments.models
    }
    print(f"{arguments.dataset}: the top {PLACES} of {arguments.users} users with {LEAST_LIKES} or more likes.")
    print("The first three columns are the score's fall, in standard deviations of the user's scores.")
    print(pd.DataFrame(means).T.to_string(float_format="{:.3f}".format))


if __name__ == "__main__":
    main()
