"""The report between two comparisons: the last one's figures, with today's champion, forward test, links and funnel."""

import json
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import TypeAdapter, ValidationError

from kgrec.assets.promotion.due import COMPARE_NOW, NEXT, UNTIL
from kgrec.assets.promotion.forward import read_history
from kgrec.assets.promotion.standing import FORWARD_TEST
from kgrec.assets.reporting.champion import forward_section, serving_headline
from kgrec.assets.reporting.data_quality import funnel_section
from kgrec.assets.reporting.links import LINKS_TITLE, links_section
from kgrec.assets.reporting.page import Headline, Hint, Page, Section
from kgrec.assets.stages.stage import Inputs
from kgrec.assets.stages.workspace import Workspace
from kgrec.assets.storage.store import Output
from kgrec.assets.tracking.registry import CHAMPION

FILE = "page.json"


def keep_page(page: Page, out: Path) -> None:
    """Less its warnings, which may quote a row, and its links, which are long and are always today's."""

    def plain(value: Any) -> Any:
        return value.tolist() if isinstance(value, np.generic | np.ndarray) else str(value)

    sections = [Section(LINKS_TITLE, []) if each.title == LINKS_TITLE else each for each in page.sections]
    (out / FILE).write_text(json.dumps(asdict(replace(page, sections=sections, warnings=[])), default=plain))


def kept_page(workspace: Workspace, outputs: Mapping[str, Output], inputs: Inputs) -> Page:
    """`outputs` are the champion's and all that it was made from."""
    champion = outputs[CHAMPION].summary.counts
    headlines = [serving_headline(workspace.registry.aliased(CHAMPION), champion), *comparison_headlines(champion)]
    days = read_history(outputs[FORWARD_TEST].folder).to_pylist()
    sections = [forward_section(days), funnel_section(workspace.store, outputs)]
    if workspace.settings.graph:
        sections.append(links_section(inputs))
    if (page := _last_page(workspace, outputs)) is None:
        hint = Hint("For every model's figures, run:", f"kgrec run {workspace.name} --set {COMPARE_NOW}")
        page = Page(workspace.name, "", headlines, [Section("Leaderboard", [hint]), *sections])
    by_title = {each.title: each for each in sections}
    kept = [
        page.winners[champion["evaluated by"]] if each in page.winners.values() else each for each in page.headlines
    ]
    written, compared = f"Written {datetime.now(UTC):%Y-%m-%d %H:%M} UTC", page.subtitle.partition(" · ")[2]
    return replace(
        page,
        subtitle=" · ".join(filter(None, (written, compared))),
        headlines=list({each.label: each for each in (*kept, *headlines)}.values()),
        sections=[by_title.get(each.title, each) for each in page.sections],
        warnings=warnings_of(outputs),
    )


def comparison_headlines(champion: Mapping[str, Any]) -> list[Headline]:
    """From the champion asset's counts. None where every run compares."""
    if UNTIL not in champion:
        return []
    detail = f"They are compared again {champion[NEXT]}. Until then, only the champion is retrained."
    return [Headline("Models compared on events until", champion[UNTIL], detail)]


def warnings_of(outputs: Mapping[str, Output]) -> list[str]:
    return [f"{asset}: {text}" for asset, output in outputs.items() for text in output.summary.warnings]


def _last_page(workspace: Workspace, outputs: Mapping[str, Output]) -> Page | None:
    """None unless the last report was of these very models."""
    last = workspace.store.current("report")
    if last and all(last.inputs.get(model) == outputs[model].digest for model in workspace.settings.models):
        with suppress(FileNotFoundError, ValueError, ValidationError):
            return TypeAdapter(Page).validate_python(json.loads((last.folder / FILE).read_text()))
    return None
