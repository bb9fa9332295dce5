"""`knearest fit`: tunes a model, says what it decided, and saves it."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from knearest.cli.options import AsJson, FitOptions, TableFile, fit_options, option, read_options, with_groups
from knearest.cli.terminal import in_command_terms, say, say_json, say_table, tell, working
from knearest.files.options import ReadOptions
from knearest.files.text import counted, percent, shown


@with_groups(fitting=fit_options, reading=read_options)
def fit(
    table: TableFile,
    *,
    output: Annotated[Path, option("MODEL", "The model file to write.", "-o", "--output")],
    fitting: FitOptions,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Learn from a table, and save the model.

    What you do not set is tuned. The model file contains the table's rows, so share it as you would the table.

    \b
    Examples:
      knearest fit penguins.csv --target species -o penguins.knn
      knearest fit houses.xlsx --target price --ignore address,agent -o houses.knn
      knearest fit sizes.csv --target size --k 5 --metric euclidean --weights uniform --scale none -o sizes.knn
    """
    if str(output) == "-" or output.suffix.lower() in (".csv", ".tsv", ".xlsx", ".parquet"):
        raise typer.BadParameter("A model needs a file of its own, such as model.knn.", param_hint="-o")
    from knearest.cli.scores import headline
    from knearest.cli.training import prepare
    from knearest.files.write import check_output
    from knearest.report.evaluation import fit_model, held_out_scores

    check_output(output, [table])
    with working("Fitting"):
        training, settings, warnings = prepare(table, fitting, reading)
        model = fit_model(training, settings)
        scores, scored_rows = held_out_scores(model)
        model.save(output)
    weights = model.column_weights
    decisions = [("task", training.task, f"{training.target.name!r} is the target, and {training.task_reason}")]
    decisions += [(it.subject, str(it.choice), in_command_terms(it.reason)) for it in model.decisions()]
    if as_json:
        say_json(
            {
                "task": training.task,
                "target": training.target.name,
                "rows": model.n_rows,
                **{"k": model.n_neighbors, "metric": model.metric, "weights": model.weights, "scale": model.scale},
                "columns": [{**column._asdict(), "weight": weights.get(column.name, 0)} for column in model.columns],
                "decisions": [dict(zip(("subject", "choice", "reason"), it, strict=True)) for it in decisions],
                "held_out": scores and {"rows": scored_rows, **asdict(scores)},
                "warnings": warnings,
            }
        )
        return
    say(f"Learned from {counted(model.n_rows, 'row')}.\n")
    say_table(["decision", "choice", "why"], decisions, "<")
    say()
    used = sorted((column for column in model.columns if column.used), key=lambda column: -weights[column.name])
    rows = [[shown(it.name), it.kind, f"{it.missing:,}", percent(weights[it.name])] for it in used]
    say_table(["column", "kind", "missing", "weight"], rows, "<<>")
    if scores:
        say(f"\nOn {counted(scored_rows, 'held-out row')}: {headline(scores)}.")
    tell(f"Saved the model, with the rows it learned from, as {output}.")
