"""Whether lists may hold what their users already had."""

from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.compute as pc

from kgrec.assets.splitting.parts import TRAIN
from kgrec.assets.splitting.settings import Repeats
from kgrec.assets.tables import open_table
from kgrec.models.data.interactions import DAY

LEAST_SHARE = 0.15
"""People come back for things when this share of what returning users like is a repeat."""
LEAST_LIKES = 20
"""Fewer likes after a first day count as this many, so that one user's repeat decides nothing."""


def decide_repeats(splits: Path, setting: Repeats, is_timed_log: bool) -> tuple[bool, list[str]]:
    """Also a sentence for the run, where the data decided. Training rows alone count. A rating is never a repeat."""
    if setting != "auto" or not is_timed_log:
        return setting is True, []
    n_likes, n_firsts, n_opening = _counts(splits)
    share = (n_likes - n_firsts) / max(n_likes - n_opening, LEAST_LIKES)
    finding = f"{share:.0%} of what users like after their first day is something that they had on an earlier day"
    if share >= LEAST_SHARE:
        return True, [f"Lists may hold repeats: {finding}. Set repeats = false to leave them out."]
    return False, [f"Lists hold no repeats: {finding}. Set repeats = true to allow them."]


def _counts(splits: Path) -> tuple[int, int, int]:
    """Of training likes, one per user, item and day: all, each pair's first, and those of a user's first day."""
    is_like = (pc.field("label") == 1) & (pc.field("part") == TRAIN)
    likes = open_table(splits, "splits").to_table(["user", "item", "time"], is_like).drop_null()
    if not len(likes):
        return 0, 0, 0
    users, items = (likes[name].dictionary_encode().combine_chunks().indices.to_numpy() for name in ("user", "item"))
    days = likes["time"].to_numpy() // DAY
    del likes
    pairs = pd.factorize(users.astype(np.int64) << 32 | items)[0]
    first_days = np.full(users.max() + 1, days.max())
    np.minimum.at(first_days, users, days)
    n_likes = len(pd.unique(pairs << 32 | (days - days.min())))
    return n_likes, int(pairs.max()) + 1, len(pd.unique(pairs[days == first_days[users]]))
