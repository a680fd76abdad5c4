"""How the models were tested, and their figures for repeats and for newcomers apart."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np

from kgrec.assets.reporting.accuracy import estimate_column, estimates_table
from kgrec.assets.reporting.outcomes import MOST_RANKED_ANEW, K, Outcome
from kgrec.assets.reporting.page import Section
from kgrec.assets.reporting.table import COUNT, SHARE, Column, Row, Table
from kgrec.assets.training.results import sample_notes
from kgrec.models.arrays import Array
from kgrec.models.data.dataset import ANONYMOUS, MAX_USERS, Dataset, Part

SPLIT_NAMES = {
    "time": "split by time",
    "leave-last-out": "leave-last-out split",
    "random": "random split",
    "ready-made": "ready-made split",
}
HIDDEN_ROWS = "Models see the training rows alone, and must find each user's test positives."
PROTOCOLS = {
    "time": "Rows are split by time, and models are fitted on all that came before the test. Each user is asked once, "
    "at one of their test moments: the history is what they did before it, and the targets are what they liked from "
    "then on.",
    "leave-last-out": "Each user's last item is the target, and all their earlier ones are the history. Models may "
    "have learnt from other users' later rows.",
    "random": f"Rows are split at random. {HIDDEN_ROWS} They may have learnt from later rows, so expect less "
    "of the future.",
    "ready-made": f"The split is the one in your files. {HIDDEN_ROWS}",
}
ARRIVALS = {"known": "Known users", "newcomers": "Newcomers with a history", "first_visit": "Newcomers with none"}


def protocol_section(dataset: Dataset, counts: Mapping[str, int]) -> Section:
    """`counts` are a model asset's, which has those of the protocol."""
    test = dataset.holdout(Part.TEST)
    unreachable = "what their user dislikes" if test.repeats else "what their user already had"
    sentences = [
        PROTOCOLS[dataset.traits.split],
        f"A list may {'' if test.repeats else 'not '}hold what its user already had.",
        f"The test has {test.targets.nnz:,} targets, of {np.count_nonzero(np.diff(test.targets.indptr)):,} users.",
        f"Left out, as no list could hold them: {test.n_unreachable:,} test positives, which are {unreachable}, or "
        "another edition of it.",
    ]
    if left_out := counts["users with no training positive, left out"]:
        sentences.append(f"Also left out, as they have no training positive: {left_out:,} users.")
    sentences += sample_notes(counts)
    return Section("How it was tested", [_parts_table(dataset)], " ".join(sentences))


def _parts_table(dataset: Dataset) -> Table:
    is_timed = dataset.traits.split == "time"
    columns = [
        Column("part", "Part"),
        *([Column("first_day", "From"), Column("last_day", "To")] if is_timed else []),
        *(Column(key, key.capitalize(), COUNT) for key in ("users", "positives", "negatives")),
    ]
    rows = []
    for part in Part:
        liked, negative = ((dataset.parts == part) & (dataset.rows.labels == label) for label in (1, 0))
        users = np.count_nonzero(np.bincount(dataset.rows.users[liked & (dataset.rows.users != ANONYMOUS)]))
        counts = {"users": int(users), "positives": int(liked.sum()), "negatives": int(negative.sum())}
        rows.append({"part": part.name.lower(), **counts, **_days(dataset.details.times[liked])})
    note = (
        f"Validation sets each model's own choices, on at most {MAX_USERS[Part.VALID]:,} of its users. The gate is a "
        "further share of validation that only picks the winner. Users are those with a positive in the part."
    )
    return Table("parts", "The split", columns, rows, note)


def _days(times: Array) -> Row:
    ends = {"first_day": times.min(), "last_day": times.max()} if len(times) else {}
    return {key: f"{datetime.fromtimestamp(time / 1000, UTC):%Y-%m-%d}" for key, time in ends.items()}


def repeats_section(outcomes: Sequence[Outcome]) -> Section:
    columns = [
        estimate_column("repeats", f"Recall@{K} of repeats"),
        estimate_column("new_items", f"Recall@{K} of new items"),
        estimate_column("new_items_alone", f"NDCG@{K} with repeats off"),
        replace(estimate_column("share", "Repeats in the list"), form=SHARE, marks_best=False),
    ]
    note = (
        "The two recalls are of the same lists as the leaderboard's. With repeats off, lists are ranked anew and hold "
        f"only new items, which are then the only targets. That is done for at most {MOST_RANKED_ANEW:,} users."
    )
    table = estimates_table("repeats", "Test figures", columns, {each.model: each.repeats for each in outcomes}, note)
    lead = "A repeat is an item that the user already had, and a new item is any other. Repeats are easier to foretell."
    return Section("Repeats and new items", [table], lead)


def newcomers_section(outcomes: Sequence[Outcome]) -> Section:
    by_model = {each.model: each.by_arrival for each in outcomes}
    columns = [estimate_column(group, ARRIVALS[group]) for group in outcomes[0].by_arrival]
    note = "With no history, every model gives what is trending."
    lead = "A newcomer is a user that the model was not fitted on. Some have done a few things by the time they ask."
    if outcomes[0].by_arrival.keys() <= {"known"}:
        note, lead = "", f"{lead} This test has none."
    return Section("Newcomers", [estimates_table("newcomers", f"Test NDCG@{K}", columns, by_model, note)], lead)
