"""`knearest neighbors`: the rows most like each row, with no target and no model."""

from collections.abc import Iterator
from typing import Annotated

import typer

from knearest.cli.options import AsJson, Ignore, Scale, TableFile, TableOutput, option, read_options, with_groups
from knearest.cli.terminal import tell, tell_all, working
from knearest.files.options import ReadOptions
from knearest.files.text import counted


@with_groups(reading=read_options)
def neighbors(
    table: TableFile,
    queries: Annotated[
        str | None, typer.Argument(metavar="[QUERIES]", help="The rows to find neighbours for. Default: TABLE's own.")
    ] = None,
    *,
    k: Annotated[int, option("N", "How many neighbours for each row. Default: 5.", "--k", "-k", min=1)] = 5,
    output: TableOutput = None,
    keep: Annotated[
        list[str] | None,
        option("COLUMN", "Show this column of the query, or of both rows, and not the neighbour's others."),
    ] = None,
    ignore: Ignore = None,
    metric: Annotated[str, option("NAME", "gower (default), euclidean, manhattan, chebyshev or cosine.")] = "gower",
    scale: Scale = "auto",
    as_json: AsJson = False,
    reading: ReadOptions,
) -> None:
    """Find the rows of a table that are most like each query.

    The output has a line for each neighbour: the query's `row`, the neighbour's `rank`, its row (`neighbor`), its
    `distance` and its cells. Rows count from 1. A row of TABLE is never its own neighbour.

    \b
    Examples:
      knearest neighbors customers.csv --k 3 --keep name
      knearest neighbors catalogue.xlsx wanted.csv --k 10 --ignore price -o similar.csv
    """
    if table == queries == "-":
        raise typer.BadParameter("Only one table can come from standard input.", param_hint="QUERIES")
    import polars as pl

    from knearest.cli.pairs import Pairs
    from knearest.files.drafts import check_output
    from knearest.files.read import read_table
    from knearest.files.write import write_table

    check_output(output, [table, queries])

    def lines() -> Iterator[pl.DataFrame]:
        with working("Searching") as advance:
            known = read_table(table, reading, ignore=ignore or ())
            tell_all("note", known.notes)
            pairs = Pairs(known, k, keep or (), metric, scale)
            yield from pairs.for_file(queries, reading, advance) if queries else pairs.within_table()

    written = write_table(lines(), output, as_json=as_json)
    if output:
        tell(f"Wrote the neighbours of {counted(written // k, 'row')} to {output}.")
