"""Freeing the space that old versions and outputs take."""

import shutil

from kgrec.assets.locking import home_lock
from kgrec.assets.storage.store import Store
from kgrec.assets.tracking.registry import Registry
from kgrec.assets.tracking.versions import expire_versions, prune_versions
from kgrec.assets.views import removed_sources


def prune_dataset(registry: Registry, keep: int) -> tuple[list[str], int]:
    """Return the versions removed, and how many outputs were."""
    project = registry.project
    store = Store(project.tables(registry.name))
    with home_lock(project.home):
        outputs = sum(store.remove_old(asset) for asset in store.assets())
        if store.is_consistent("champion"):
            # After a whole run, whatever was made from older data is a model or study that is no longer run.
            removed = removed_sources(project.dataset(registry.name)) - store.ancestors("champion")
            for asset in [asset for asset in store.assets() if asset in removed or not store.is_consistent(asset)]:
                shutil.rmtree(store.root / asset)
                outputs += 1
        shutil.rmtree(project.home / "trials" / registry.name, ignore_errors=True)
        return prune_versions(registry, keep, _versions_in_use(store)), outputs


def apply_retention(registry: Registry) -> list[str]:
    """For a run, which holds the home's lock. Return the versions removed."""
    project = registry.project
    in_use = _versions_in_use(Store(project.tables(registry.name)))
    return expire_versions(registry, project.dataset(registry.name).retention, in_use)


def _versions_in_use(store: Store) -> list[str]:
    counts = [store.require(asset).summary.counts for asset in store.assets()]
    return [each["version"] for each in counts if "version" in each]
