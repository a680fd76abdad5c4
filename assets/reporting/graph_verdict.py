"""Whether the graph helps. Only the graph study can say: it fits the same model with the graph and without."""

from collections.abc import Collection, Sequence

from kgrec.assets.reporting.finished_studies import stored_table, study_blocks, study_command
from kgrec.assets.reporting.page import Block, Headline, Hint, Section
from kgrec.assets.reporting.table import Row, metric_name
from kgrec.assets.storage.store import Output

QUESTION = "Does the graph help?"
NO_GRAPH = Headline(QUESTION, "There is no graph", "No item has a fact, so every figure here is without one.")


def graph_verdict(
    dataset: str, models: Sequence[str], objective: str, study: Output | None, current_fits: Collection[str]
) -> tuple[Headline, Section]:
    """`models` are those that use the graph, the one to judge first. `current_fits` are what a study would fit now."""
    rows = {(row["model"], row["graph"]): row for row in stored_table(study).rows} if study else {}
    blocks: list[Block] = study_blocks(study) if study else []
    lead = "Only the same model, fitted with the graph and without it, can tell. A shuffled graph has the same shape."
    if not models:
        headline = Headline(QUESTION, "Not used", "None of this dataset's models reads the graph.")
    elif (without := rows.get((models[0], "no graph"))) and without["fit"] in current_fits:
        headline = _measured(without, objective)
    else:
        lack = "The study below was run with other settings or code." if study else "A plain run does not measure it."
        headline = Headline(QUESTION, "Not measured", f"To measure it: kgrec study {dataset} graph")
        blocks.insert(0, Hint(f"{lack} This fits each graph model three times:", study_command(dataset, "graph")))
    return headline, Section(QUESTION, blocks, lead if models else headline.detail)


def _measured(without: Row, objective: str) -> Headline:
    gain, margin = -without["difference"], without["margin"]
    answer = "Yes" if gain > margin else "It hurts" if gain < -margin else "No clear gain"
    seeds = "on one seed" if without[f"{objective}_sd"] is None else "over seeds"
    detail = f"{without['model']} with the graph, less itself without: {gain:+.4f} ± {margin:.4f}"
    return Headline(QUESTION, answer, f"{detail} {metric_name(objective)}, {seeds}.")
