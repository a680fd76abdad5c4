"""The `kgrec` command. Each command imports what it needs when it runs, so that `--help` is instant."""

import atexit
import gc
import os
import sys

import typer

from kgrec.models.errors import user_message
from kgrec.models.system.text import printable
from kgrec.pipelines.cli import answering, operating, serving, starting, training

app = typer.Typer(
    help="From raw ratings and a knowledge graph to a registered, explainable recommender.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

for command in (
    *(starting.demo, starting.init),
    *(training.run, training.show, training.tune, training.study),
    *(answering.recommend, answering.similar, answering.export),
    *(operating.ui, serving.serve, operating.promote, operating.prune),
):
    app.command()(command)
app.command(context_settings={"ignore_unknown_options": True})(operating.forget)  # An id may be a negative number.


def main() -> None:
    # Importing torch, MLflow and Dagster makes a million lasting objects. Collecting among them is wasted time.
    gc.set_threshold(200_000)
    atexit.register(gc.freeze)
    try:
        app()
    except Exception as error:
        message = user_message(error)
        if message is None or os.environ.get("KGREC_VERBOSE"):
            raise
        sys.exit(f"Error: {printable(message)}")
