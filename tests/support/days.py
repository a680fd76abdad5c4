"""A shop's log day by day, taken from stored data to a champion with the real registry and no Spark."""

from dataclasses import replace

import numpy as np

from kgrec.assets.project import load_project
from kgrec.assets.stages.workspace import Workspace
from kgrec.models.data.dataset import build_dataset
from kgrec.models.data.interactions import DAY
from kgrec.models.testing.planted import FIRST_DAY, planted_log
from tests.support.stored import bring_up, stored_workspace

LOG = planted_log(repeats=False, n_users=500)
MODELS = 'models = ["popularity", "ease"]'


def rows_where(keep, log=LOG):
    places = np.flatnonzero(keep)
    users = np.unique(log.rows.users[places])
    rows = log.rows.where(places)
    rows = replace(rows, users=np.searchsorted(users, rows.users) - 1)  # The anonymous come first.
    columns = log.ratings[places], log.parts[places], log.details.at(places)
    return build_dataset(log.users.names(users[1:]), log.catalogue, rows, *columns, log.traits)


def until(day):
    return rows_where(LOG.details.times < (FIRST_DAY + day) * DAY)


class Shop:
    def __init__(self, folder, settings=MODELS):
        self.folder, self.settings = folder, settings

    def run(self, *overrides, data=None, settings=None, until="champion"):
        """`settings` are in kgrec.toml. Returns the last asset's summary."""
        config = self.folder / "kgrec.toml"
        if data is not None:
            stored_workspace(self.folder, data)
        config.write_text(f'[datasets.films]\nratings = {{ path = "ratings.csv" }}\n{settings or self.settings}\n')
        self.workspace = Workspace(load_project(config, overrides), "films")
        self.registry = self.workspace.registry
        output, self.computed = bring_up(self.workspace, until)
        return output.summary

    @property
    def champion(self):
        return self.registry.aliased("champion")

    def folders(self, *assets):
        return [self.workspace.store.require(asset).folder for asset in assets]
