"""Setting the champion by hand."""

from kgrec.assets.promotion.crowning import adopt_moved_alias, crown_by_hand
from kgrec.assets.tracking.registry import CHAMPION, PREVIOUS, Registry
from kgrec.models.errors import KgrecError, unknown_name


def promote(registry: Registry, target: str, pinned: bool) -> str:
    """Make a version, named by number or alias, the champion. Return its number."""
    adopt_moved_alias(registry)
    aliases = registry.aliases()
    if not aliases:
        raise KgrecError(f"{registry.name} has no registered model yet. Train one with `kgrec run {registry.name}`.")
    if target == PREVIOUS and target not in aliases:
        raise KgrecError(f"{registry.name} has had no other champion, so there is nothing to roll back to.")
    if not target.isdecimal() and target not in aliases:
        raise KgrecError(unknown_name("alias", target, aliases))
    number = str(int(aliases.get(target, target)))
    if (version := registry.version(number)) is None:
        raise KgrecError(f"{registry.name} has no version {number}. List them: kgrec show {registry.name} versions")
    if not registry.is_whole(version):
        raise KgrecError(
            f"The files of version {number} are missing or damaged. Choose another, or train again: "
            f"kgrec run {registry.name}"
        )
    registry.set_pinned(pinned)
    if aliases.get(CHAMPION) != number:
        crown_by_hand(registry, number, "it was chosen with kgrec promote")
    return number
