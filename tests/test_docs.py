"""The manual says what the code does. tests/pipelines/test_demo.py runs its commands."""

import re
import shlex
import tomllib

import pytest
import typer

from docs.generate_settings import PAGE, settings_page
from kgrec.assets.settings import Settings
from kgrec.models.contract import Run
from kgrec.models.evaluation.objective import validation_score
from kgrec.models.testing.planted import planted_dataset
from kgrec.models.zoo import new_model
from kgrec.pipelines.cli import app
from tests.support.manual import PAGES, ROOT, examples

each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def test_the_settings_page_is_current():
    assert PAGE.read_text() == settings_page(), "run python -m docs.generate_settings"


@pytest.mark.parametrize("example", [example for page in PAGES for example in examples(page, "toml")])
def test_settings_examples_are_valid(example):
    values = tomllib.loads(example)
    for dataset in values.setdefault("datasets", {"films": {}}).values():
        dataset.setdefault("ratings", {"path": "ratings.csv"})
    datasets = Settings.model_validate(values).datasets
    for settings in datasets.values():
        assert [new_model(name, params).name for name, params in settings.params.items()] == list(settings.params)


@each_page
def test_links_and_benchmark_commands_lead_somewhere(page):
    text = page.read_text()
    targets = [page.parent / link for link in re.findall(r"\]\((?!http)([^)#]+)", text)]
    targets += [ROOT / "benchmarks" / f"{name}.py" for name in re.findall(r"-m benchmarks\.(\w+)", text)]
    assert [target for target in targets if not target.exists()] == []


def test_every_command_has_the_options_that_the_manual_gives_it():
    commands = typer.main.get_command(app).commands
    lines = [line for page in PAGES for example in examples(page, "sh") for line in re.split("\n|&&", example)]
    calls = [words[1:] for line in lines if "kgrec " in line and (words := shlex.split(line, True))[:1] == ["kgrec"]]
    assert len(calls) > 15
    for name, *arguments in calls:
        assert commands[name].make_context(name, arguments).args == []


def test_the_example_model_learns():
    names = {}
    exec(examples(ROOT / "docs" / "architecture.md", "python")[0], names)
    model, data = names["CoLikes"](names["CoLikesSettings"]()), planted_dataset().training
    model.fit(data, Run())
    assert validation_score(model, data, "auc") > 0.7
