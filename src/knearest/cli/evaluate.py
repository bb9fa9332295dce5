"""`knearest evaluate`: how well the target can be predicted, on rows that tuning never saw."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from knearest.cli.options import AsJson, FitOptions, TableFile, fit_options, option, read_options, with_groups
from knearest.cli.terminal import say, say_json, tell_all, working
from knearest.files.options import ReadOptions
from knearest.files.text import counted


@with_groups(fitting=fit_options, reading=read_options)
def evaluate(
    table: TableFile,
    *,
    fitting: FitOptions,
    test: Annotated[
        Path | None, option("TABLE", "Score on this file's rows, not by folds.", exists=True, allow_dash=True)
    ] = None,
    group: Annotated[str | None, option("COLUMN", "Keep the rows of one patient, site, ... in one fold.")] = None,
    folds: Annotated[int | None, option("N", "How many folds. Default: 5.", min=2)] = None,
    seed: Annotated[int, option("N", "Changes which rows share a fold.", min=0)] = 0,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Score predictions on rows that the model never saw.

    The table is split into five folds, and each is predicted by a model that is tuned and fitted on the other four.

    \b
    Examples:
      knearest evaluate penguins.csv --target species
      knearest evaluate iris.csv --target species --k 8 --scale standard
      knearest evaluate 2023.csv --target price --test 2024.csv --json
      knearest evaluate visits.xlsx --target outcome --group patient
    """
    if test and (group or folds):
        raise typer.BadParameter("It scores on another file, so it takes no --group or --folds.", param_hint="--test")
    if test and test.resolve() == Path(table).resolve():
        raise typer.BadParameter("It must hold other rows than TABLE. Leave it out to use folds.", param_hint="--test")
    from knearest.cli.remarks import tell_left_out
    from knearest.cli.scores import say_scores
    from knearest.cli.training import prepare
    from knearest.report.evaluation import by_folds, on_test_file

    with working("Evaluating") as advance:
        training, settings, warnings = prepare(table, fitting, reading, group)
        tell_left_out(training.columns)
        if test:
            result = on_test_file(training, settings, test, reading)
        else:
            result = by_folds(training, settings, folds, seed, advance)
    tell_all("note", result.notes)
    if as_json:
        about = {"task": training.task, "target": training.target.name, "rows": result.rows, "method": result.method}
        say_json({**about, **asdict(result.scores), "k": result.k, "warnings": warnings})
        return
    say(f"Predicting {training.target.name!r}: {training.task} ({training.task_reason}).")
    ks = "; k = " + " to ".join(map(str, sorted({min(result.k), max(result.k)}))) if result.k else ""
    say(f"Scored on {counted(result.rows, 'unseen row')}: {result.method}{ks}.\n")
    say_scores(result.scores)
