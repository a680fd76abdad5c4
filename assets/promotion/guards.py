"""Checks that stop a truncated or broken source before anything trains on it."""

from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.tables import open_table

RATINGS, LINK_RATE = "ratings", "link rate"


def data_health(store: Store) -> dict[str, float]:
    return {RATINGS: _ratings(store.require("interactions")), LINK_RATE: _link_rate(store.require("links"))}


def ratings_fall(store: Store, settings: PromotionSettings, interactions: Output) -> str | None:
    return _fall(store, settings, RATINGS, _ratings(interactions))


def link_rate_fall(store: Store, settings: PromotionSettings, links: Output) -> str | None:
    return _fall(store, settings, LINK_RATE, _link_rate(links))


def _ratings(interactions: Output) -> float:
    return open_table(interactions.folder, "interactions").count_rows()


def _link_rate(links: Output) -> float:
    return round(links.summary.counts.get("linked items", 0) / max(links.summary.rows_in, 1), 4)


def _fall(store: Store, settings: PromotionSettings, figure: str, today: float) -> str | None:
    """The baseline is from the last finished run, so a blocked run stays blocked however often it is repeated."""
    champion = store.current("champion")
    before = champion.summary.counts[f"baseline {figure}"] if champion else 0
    if today >= before * (1 - settings.max_fall):
        return None
    return (
        f"Training is blocked: the {figure} fell from {before:,} to {today:,}, by more than {settings.max_fall:.0%}. "
        "Check the source files. If the fall is meant, run once with --set promotion.max_fall=1."
    )
