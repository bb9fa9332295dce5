"""`knearest predict`: a prediction for each row of a file of any size."""

from collections.abc import Iterator
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from knearest.cli.options import AsJson, ModelFile, TableFile, TableOutput, flag, option, read_options, with_groups
from knearest.cli.terminal import tell, tell_all, working
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import counted

if TYPE_CHECKING:
    import polars as pl

    from knearest.files.read import Table
    from knearest.model.results import Predictions
    from knearest.model.table_model import TableModel
    from knearest.tables.fields import CellWarning


@with_groups(reading=read_options)
def predict(
    model_file: ModelFile,
    table: TableFile,
    *,
    output: TableOutput = None,
    keep: Annotated[list[str] | None, option("COLUMN", "Copy a column, such as an id, to the output.")] = None,
    probabilities: Annotated[bool, flag("--probabilities", "Add each class's probability.")] = False,
    coverage: Annotated[
        float | None, option("SHARE", "Add the interval, or set of labels, that holds the truth this often, as 0.9.")
    ] = None,
    warnings: Annotated[bool, flag("--warnings", "Add a column with each row's warnings.")] = False,
    scheduler: Annotated[
        str | None, option("ADDRESS", "Predict on this Dask cluster. TABLE is then a folder of Parquet files.")
    ] = None,
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Predict each row of a table.

    Columns are matched by name, in any order. The output has one row for each, with a `prediction` column.

    \b
    Examples:
      knearest predict penguins.knn new.csv --keep tag --probabilities
      knearest predict houses.knn listings.xlsx --coverage 0.9 -o prices.csv
      cat huge.csv | knearest predict model.knn - -o predictions.parquet
      knearest predict model.knn folder --scheduler tcp://10.0.0.5:8786 -o predictions.parquet
    """
    if coverage is not None and not 0 < coverage < 1:
        raise typer.BadParameter("It is a share between 0 and 1: write 90% as 0.9.", param_hint="--coverage")
    import polars as pl

    from knearest.cli.remarks import Warnings
    from knearest.files.write import check_output, write_table
    from knearest.model.file import load_model

    cluster = import_module("knearest.dask.folder") if scheduler else None  # an optional layer above this one
    if not cluster and Path(table).is_dir():
        raise TableError(f"{table} is a folder. Name a file in it, or give --scheduler to predict on a Dask cluster.")
    files = cluster.parquet_files(table) if cluster else [table]
    check_output(output, [model_file, *files])
    answer = partial(_answers, reading, keep or [], probabilities, coverage, warnings)

    def results() -> Iterator[pl.DataFrame]:
        with working("Predicting") as advance:
            model, found = load_model(model_file), Warnings()
            if probabilities and model.classes is None:
                raise TableError("This model predicts numbers, not classes. --coverage 0.9 gives intervals instead.")
            answers = cluster.answer_files(scheduler, files, answer, model) if cluster else answer(model, table)
            for block, lines, cell_warnings in answers:
                found.add(block, cell_warnings)
                yield lines
                advance(block.source.share_read)
        found.close("" if warnings else " --warnings marks each in the output.")
        tell_all("note", block.notes)

    rows = write_table(results(), output, as_json=as_json)
    if output and str(output) != "-":
        tell(f"Wrote {counted(rows, 'prediction')} to {output}.")


def _answers(
    reading: ReadOptions,
    keep: list[str],
    probabilities: bool,
    coverage: float | None,
    warnings: bool,
    model: "TableModel",
    table: str,
) -> Iterator[tuple["Table", "pl.DataFrame", list["CellWarning"]]]:
    """Each block of a file, with its lines of output and its warnings."""
    import polars as pl

    from knearest.files.names import find_names
    from knearest.files.read import stream_table
    from knearest.files.training import template_of

    for block in stream_table(table, reading, like=template_of(model)):
        kept = [block.cells[name] for name in find_names(keep, block.cells.columns, block.source.name)]
        predicted = model.predict(block.frame, probabilities=probabilities, coverage=coverage)
        columns = _columns(model, predicted, warnings)
        taken = {column.name for column in columns}
        renamed = [cells.alias(f"input_{cells.name}") if cells.name in taken else cells for cells in kept]
        yield block, pl.DataFrame([*renamed, *columns]), predicted.warnings


def _columns(model: "TableModel", predicted: "Predictions", warnings: bool) -> list["pl.Series"]:
    import polars as pl

    values = predicted.values
    columns = [pl.Series("prediction", values.tolist() if values.dtype == object else values)]
    labels = [] if model.classes is None else list(map(str, model.classes.tolist()))
    if predicted.probabilities is not None:
        columns += [pl.Series(f"probability_{it}", predicted.probabilities[:, at]) for at, it in enumerate(labels)]
    if predicted.intervals is not None:
        columns += [pl.Series("lower", predicted.intervals[:, 0]), pl.Series("upper", predicted.intervals[:, 1])]
    if predicted.sets is not None:
        members = [pl.when(pl.Series(predicted.sets[:, at])).then(pl.lit(it)) for at, it in enumerate(labels)]
        columns.append(pl.select(set=pl.concat_str(members, separator=" | ", ignore_nulls=True)).to_series())
    if warnings:
        texts: list[str | None] = [None] * len(values)
        for warning in predicted.warnings:
            texts[warning.row] = "; ".join(filter(None, [texts[warning.row], warning.message]))
        columns.append(pl.Series("warnings", texts, pl.String))
    return columns
