"""`knearest predict`: a prediction for each row of a file of any size."""

from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from typing import Annotated

import typer

from knearest.cli.options import AsJson, ModelFile, TableFile, TableOutput, flag, option, read_options, with_groups
from knearest.cli.terminal import tell, tell_all, working
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import counted


@with_groups(reading=read_options)
def predict(
    model_file: ModelFile,
    table: TableFile,
    *,
    output: TableOutput = None,
    keep: Annotated[list[str] | None, option("COLUMN", "Copy a column, such as an id, to the output.")] = None,
    keep_all: Annotated[bool, flag("--keep-all", "Copy every column to the output.")] = False,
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
      knearest predict houses.knn listings.xlsx --keep-all --coverage 0.9 -o prices.xlsx
      cat huge.csv | knearest predict model.knn - -o predictions.parquet
      knearest predict model.knn folder --scheduler tcp://10.0.0.5:8786 -o predictions.parquet
    """
    if coverage is not None and not 0 < coverage < 1:
        raise typer.BadParameter("It is a share between 0 and 1: write 90% as 0.9.", param_hint="--coverage")
    import polars as pl

    from knearest.cli.predictions import Request
    from knearest.cli.remarks import Warnings
    from knearest.files.drafts import check_output
    from knearest.files.origin import open_model
    from knearest.files.write import write_table

    cluster = import_module("knearest.dask.folder") if scheduler else None  # an optional layer above this one
    if not cluster and Path(table).is_dir():
        raise TableError(f"{table} is a folder. Name a file in it, or give --scheduler to predict on a Dask cluster.")
    files = cluster.parquet_files(table) if cluster else [table]
    check_output(output, [model_file, *files])
    answer = Request(reading, keep or [], keep_all, probabilities, coverage, warnings).answers

    def lines() -> Iterator[pl.DataFrame]:
        with working("Predicting") as advance:  # within the generator, so that the bar is gone before they are printed
            model, found = open_model(model_file), Warnings()
            answers = cluster.answer_files(scheduler, files, answer, model) if cluster else answer(model, table)
            for block, results, cell_warnings in answers:
                found.add(block, cell_warnings)
                yield results
                advance(block.source.share_read)
        found.close("" if warnings else " --warnings marks each in the output.")
        tell_all("note", block.notes)

    rows = write_table(lines(), output, as_json=as_json)
    if output:
        tell(f"Wrote {counted(rows, 'prediction')} to {output}.")
