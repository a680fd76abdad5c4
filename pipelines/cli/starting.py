"""Commands for the first minutes: demo and init."""

from typing import Annotated

import typer

from kgrec.models.errors import KgrecError
from kgrec.pipelines.cli.options import Config, open_project
from kgrec.pipelines.cli.training import run
from kgrec.pipelines.config import DEFAULT_CONFIG, DEMO_CONFIG
from kgrec.pipelines.presets import PRESETS, own_data_text, preset_text


def demo(config: Config = None) -> None:
    """Run the whole pipeline on generated files, offline.

    The files and their kgrec.toml go in ./kgrec-demo, or beside --config.
    """
    from kgrec.assets.java import require_java
    from kgrec.pipelines.cli.printing import remark
    from kgrec.pipelines.demo.files import DATASET, write_demo
    from kgrec.pipelines.demo.next_steps import next_steps

    require_java()
    config = config or DEMO_CONFIG
    if not config.exists():
        write_demo(config)
    elif DATASET not in open_project(config).settings.datasets:
        raise KgrecError(f"{config} is not the demo's, and the demo will not overwrite it. Leave out --config.")
    remark(
        f"The demo's films, people and ratings in {config.parent}/ are synthetic. Its figures say nothing of real data."
    )
    run(DATASET, config=config)
    print(next_steps(config))


def init(
    preset: Annotated[str | None, typer.Argument(help=f"One of: {', '.join(PRESETS)}.")] = None, config: Config = None
) -> None:
    """Write a commented kgrec.toml, for the files in the folder or for a known data set."""
    config = config or DEFAULT_CONFIG
    if config.exists():
        raise KgrecError(f"{config} exists already. Edit it, remove it, or name another file with --config.")
    advice = "Its comments say which files it reads."
    if preset:
        text = preset_text(preset)
    else:
        from kgrec.pipelines.cli.printing import remark
        from kgrec.pipelines.presets.survey import survey

        folder = config.parent.resolve()
        found = survey(folder)
        for line in found.remarks:
            remark(line)
        text = own_data_text(found.sources, folder.name)
        advice = "Look it over." if "ratings" in found.sources else "No ratings were found, so give their path in it."
    config.parent.mkdir(parents=True, exist_ok=True)
    config.write_text(text, encoding="utf-8")
    option = "" if config == DEFAULT_CONFIG else f" --config {config}"
    print(f"Wrote {config}. {advice} Then: kgrec run{option}")
