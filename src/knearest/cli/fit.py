"""`knearest fit`: tunes a model, says what it decided, and saves it."""

from pathlib import Path
from typing import Annotated

import typer

from knearest.cli.options import AsJson, FitOptions, TableFile, fit_options, option, read_options, with_groups
from knearest.cli.terminal import say_json, tell, tell_all, working
from knearest.files.options import ReadOptions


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
    from knearest.cli.fitted import model_as_json, say_model
    from knearest.cli.training import prepare
    from knearest.files.drafts import check_output
    from knearest.report.evaluation import caveats

    check_output(output, [table])
    with working("Fitting"):
        training, settings, warnings = prepare(table, fitting, reading)
        model = training.fit(settings)
        model.save(output)
    tell_all("note", caveats(training))
    if as_json:
        say_json({**model_as_json(model, training), "warnings": warnings})
    else:
        say_model(model, training)
        tell(f"Saved the model, with the rows it learned from, as {output}.")
