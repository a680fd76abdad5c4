"""The comparison asset: whether all models are trained and compared again, or only the champion's recipe is refitted.

Until a comparison is due, the stages that evaluate keep their outputs. Those still say which data they were made from.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from kgrec.assets.promotion.change import Change
from kgrec.assets.promotion.crowning import serving, twin_number
from kgrec.assets.promotion.standing import COMPARISON
from kgrec.assets.settings.promotion import PromotionSettings
from kgrec.assets.stages.loading import DATASET_INPUTS, GRAPH_INPUTS
from kgrec.assets.stages.stage import Inputs, Stage
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.digests import value_digest
from kgrec.assets.storage.store import Output, Store
from kgrec.assets.summary import Summary
from kgrec.assets.tracking.registry import BUNDLE
from kgrec.models.bundle import Bundle
from kgrec.models.data.dataset import Dataset
from kgrec.models.data.interactions import DAY
from kgrec.models.data.span import time_span
from kgrec.models.data.vocabulary import UNKNOWN

COMPARE_NOW = "promotion.compare_every_days=0"
DUE, UNTIL, NEXT = "due", "figures from events until", "next comparison"
BASIS, DATA, END = "settings and code", "data compared on", "its last event, in ms"
GRAPH_SOURCES = ("facts", "link-table")


@dataclass(frozen=True)
class Comparisons:
    workspace: Workspace
    evaluating: Sequence[Stage]
    """The embeddings and the models."""
    has_study: Callable[[], bool]
    """Whether one was run on today's data, to be shown beside today's figures."""

    def decide(self, inputs: Inputs, out: Path) -> Summary:
        """It writes no file, so deciding again retrains nothing."""
        workspace, settings = self.workspace, self.workspace.settings.promotion
        dataset = workspace.dataset(inputs)
        times = dataset.details.times[dataset.details.weights != 0]
        end, last = time_span(times)[1], workspace.store.current(COMPARISON)
        counts: dict[str, Any] = {DUE: True, BASIS: self.basis(), DATA: _data(workspace.store), END: end}
        if reason := self._never_waits(dataset, len(times)):
            return Summary(len(times), len(times), counts=counts | {"reason": reason})

        if not (reason := self._obstacle(last)):
            assert last is not None
            twin = Bundle.load(workspace.store.require(str(compared_champion(workspace))).folder / BUNDLE)
            change = Change(twin, dataset, workspace.settings.ratings.events or {})
            compared = {key: last.summary.counts[key] for key in (DATA, END)}
            days = (end - compared[END]) / DAY
            n_changed = np.count_nonzero(change.is_added) + np.count_nonzero(change.counterparts == UNKNOWN)
            changed = int(n_changed) / max(len(twin.history.items), 1)
            counts |= {"days since": round(days, 2), "rows changed since": round(changed, 4)}
            since = f"events have moved on by {days:.1f} days, and {changed:.1%} of the rows are new or gone"
            is_time = days >= settings.compare_every_days or changed >= settings.compare_after_change
            is_edited = changed > 0 or any(compared[DATA][name] != counts[DATA][name] for name in GRAPH_INPUTS)
            if not (
                reason := _other_change(change, is_edited) or (f"since the last time, {since}" if is_time else None)
            ):
                counts |= {DUE: False, **compared, **_dates(compared[END], settings)}
                note = f"Not due, so only the champion's recipe is refitted: since the last one, {since}."
                return Summary(len(times), 0, counts=counts, notes=[note])
        counts |= {"reason": reason, **_dates(end, settings)}
        return Summary(len(times), len(times), counts=counts, notes=[f"All models are compared: {reason}."])

    def holds(self, output: Output) -> bool:
        return output.summary.counts[DUE] or self._obstacle(output) is None

    def may_wait(self) -> bool:
        """Whether the decision on today's data, under today's settings, was that nothing is due."""
        store = self.workspace.store
        if (output := store.current(COMPARISON)) is None or output.summary.counts[DUE]:
            return False
        is_allowed = self.workspace.settings.promotion.compare_every_days > 0 and not self._are_mixed(output)
        return is_allowed and store.is_consistent(COMPARISON) and output.summary.counts[BASIS] == self.basis()

    def basis(self) -> str:
        """Covers all that decides the figures, but for the contents of the ratings and the item file."""
        store = self.workspace.store
        names = set(DATASET_INPUTS).union(*map(store.ancestors, DATASET_INPUTS))
        outputs = {name: store.require(name) for name in names}
        data = {name: [each.recipe, name in GRAPH_SOURCES and each.digest] for name, each in outputs.items()}
        return value_digest([data, {stage.name: stage.recipe for stage in self.evaluating}])

    def _never_waits(self, dataset: Dataset, n_rows: int) -> str | None:
        settings = self.workspace.settings
        reasons = {
            "the split is not by time": dataset.traits.split != "time",
            "refit is off": not settings.refit,
            "the data is small": n_rows < settings.promotion.compare_under_rows,
            "the settings ask for it on every run": not settings.promotion.compare_every_days,
        }
        return next((reason for reason, applies in reasons.items() if applies), None)

    def _obstacle(self, last: Output | None) -> str | None:
        """Why the stored figures cannot stand for today's, whatever the new rows are."""
        workspace, store = self.workspace, self.workspace.store
        if serving(workspace.registry) is None:
            return "there is no champion"
        if last is None or last.summary.counts[BASIS] != self.basis():
            return "the settings, the code or the graph have changed"
        if workspace.settings.promotion.accepts_any_recipe or self.has_study():
            return "a study or promotion.tolerance asks for today's figures"
        for stage in self.evaluating:
            output = store.current(stage.name)
            if output is not None and not output.fingerprint:
                return "users have been erased since the last time"
            if output is None or output.recipe != stage.recipe or not output.is_whole(read=True):
                return f"the stored {stage.name} is missing, damaged or of other settings"
            if not stage.still_holds(output):
                return f"the evaluated version of {stage.name} is gone"
        if self._are_mixed(last):
            return "they were not all evaluated on the same data"
        return None if compared_champion(workspace) else "the champion is not from the last comparison's models"

    def _are_mixed(self, last: Output) -> bool:
        outputs = filter(None, (self.workspace.store.current(stage.name) for stage in self.evaluating))
        data = last.summary.counts[DATA].items()
        return any(output.inputs.get(name, digest) != digest for output in outputs for name, digest in data)


def compared_champion(workspace: Workspace) -> str | None:
    """The model whose stored output is the champion's twin."""
    champion, outputs = serving(workspace.registry), map(workspace.store.current, workspace.settings.models)
    versions = {output.summary.counts["version"]: output.folder.parent.name for output in outputs if output}
    return None if champion is None else versions.get(twin_number(champion))


def figures_note(counts: dict[str, Any]) -> str:
    """From the counts of a comparison that has dates."""
    return f"Test figures are from the events until {counts[UNTIL]}.\nThe next comparison is due {counts[NEXT]}."


def _other_change(change: Change, is_edited: bool) -> str | None:
    """What a refit with the twin's choices is not meant to bridge."""
    twin, dataset = change.champion, change.dataset
    if twin.traits != dataset.traits or twin.catalogue.relations != dataset.catalogue.relations:
        return "the types of event, the use of repeats or the kinds of fact have changed"
    return "no event is later than those of the last time" if is_edited and not change.is_new.any() else None


def _data(store: Store) -> dict[str, str]:
    return {name: store.require(name).digest for name in DATASET_INPUTS}


def _dates(end: int, settings: PromotionSettings) -> dict[str, str]:
    times = np.array([end, end + settings.compare_every_days * DAY], np.int64).astype("datetime64[ms]")
    until, due = (f"{text.replace('T', ' ')} UTC" for text in np.datetime_as_string(times, "m"))
    return {
        UNTIL: until,
        NEXT: f"when events reach {due}, or {100 * settings.compare_after_change:g}% of the rows change",
    }
