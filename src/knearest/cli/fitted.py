"""A fitted model's decisions, columns and score, as text and as JSON."""

from dataclasses import asdict
from typing import Any

from knearest.cli.scores import headline
from knearest.cli.terminal import in_command_terms, say, say_table
from knearest.files.origin import by_weight
from knearest.files.text import counted, percent, shown
from knearest.files.training import Training
from knearest.model.results import Decision
from knearest.model.table_model import TableModel
from knearest.report.evaluation import held_out_scores

MOST_COLUMNS = 20  # more would push the decisions off the screen


def model_as_json(model: TableModel, training: Training) -> dict[str, Any]:
    scores, scored_rows = held_out_scores(model)
    return {
        "task": model.task,
        "target": model.target_name,
        "rows": model.n_rows,
        "k": model.n_neighbors,
        "metric": model.metric,
        "weights": model.weights,
        "scale": model.scale,
        "columns": [{**it._asdict(), "weight": model.column_weights.get(it.name, 0)} for it in model.columns],
        "decisions": [decision._asdict() for decision in _decisions(model, training)],
        "held_out": scores and {"rows": scored_rows, **asdict(scores)},
    }


def say_model(model: TableModel, training: Training) -> None:
    say(f"Learned from {counted(model.n_rows, 'row')}.\n")
    say_table(["decision", "choice", "why"], _decisions(model, training), "<")
    say()
    names, weights, columns = by_weight(model), model.column_weights, {it.name: it for it in model.columns}
    rows = [[shown(it), columns[it].kind, f"{columns[it].missing:,}", percent(weights[it])] for it in names]
    say_table(["column", "kind", "missing", "weight"], rows[:MOST_COLUMNS], "<<>")
    if rest := names[MOST_COLUMNS:]:
        share = percent(sum(weights[name] for name in rest))
        say(f"… and {counted(len(rest), 'more column')}, with {share} of the weight (see --json).")
    scores, scored_rows = held_out_scores(model)
    if scores:
        say(f"\nOn {counted(scored_rows, 'held-out row')}: {headline(scores)}.")


def _decisions(model: TableModel, training: Training) -> list[Decision]:
    task = Decision("task", training.task, f"{model.target_name!r} is the target; {training.task_reason}")
    return [task, *(Decision(it.subject, str(it.choice), in_command_terms(it.reason)) for it in model.decisions())]
