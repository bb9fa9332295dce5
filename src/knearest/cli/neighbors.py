"""`knearest neighbors`: the rows most like each row, with no target and no model."""

from collections.abc import Iterator
from typing import Annotated

import typer

from knearest.cli.options import AsJson, Ignore, Scale, TableFile, TableOutput, option, read_options, with_groups
from knearest.cli.terminal import tell, tell_all, working
from knearest.files.options import ReadOptions
from knearest.files.text import counted

OUTPUT_CELLS = 4_000_000  # how much of the output is put together at a time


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
        list[str] | None, option("COLUMN", "Show this column of both rows, in place of the neighbour's whole row.")
    ] = None,
    ignore: Ignore = None,
    metric: Annotated[str, option("NAME", "gower (default), euclidean, manhattan, cosine, ...")] = "gower",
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
    import numpy as np
    import polars as pl

    from knearest.cli.remarks import Warnings, tell_left_out
    from knearest.files.columns import Template
    from knearest.files.names import find_names, match_names
    from knearest.files.read import read_table, stream_table
    from knearest.files.write import check_output, write_table
    from knearest.model.similar import SimilarRows

    check_output(output, [table, queries])

    def results() -> Iterator[pl.DataFrame]:
        with working("Searching") as advance:
            known, found = read_table(table, reading, ignore=ignore or ()), Warnings()
            tell_all("note", known.notes)
            kept = find_names(keep or (), known.cells.columns, known.source.name)
            cells = known.cells[kept or known.cells.columns]
            cells = cells.rename({name: f"neighbor_{name}" for name in cells.columns})
            similar = SimilarRows(known.frame, metric=metric, scale=scale)
            tell_left_out(similar.columns)
            like = Template(known.frame[[column.name for column in similar.columns if column.used]], known.style)
            for block in stream_table(queries, reading.without_columns(), like=like) if queries else [known]:
                distances, rows = similar.search(block.frame if queries else None, k)
                if queries:
                    found.add(block, similar.warnings(block.frame))
                own = [block.cells[it].alias(f"row_{it}") for it in match_names(kept, block.cells.columns).values()]
                step = max(1, OUTPUT_CELLS // (k * (cells.width + 4)))
                for start in range(0, len(rows), step):
                    nearest = rows[start : start + step].ravel()
                    asked, ranks = np.divmod(np.arange(start * k, start * k + len(nearest)), k)
                    numbers = {"row": block.start + asked + 1, "rank": ranks + 1, "neighbor": nearest + 1}
                    pairs = pl.DataFrame({**numbers, "distance": distances[start : start + step].ravel()})
                    yield pairs.with_columns(*(column[asked] for column in own), *cells[nearest])
                advance(block.source.share_read if queries else 1)
        found.close()
        tell_all("note", block.notes if queries else ())

    lines = write_table(results(), output, as_json=as_json)
    if output and str(output) != "-":
        tell(f"Wrote the neighbours of {counted(lines // k, 'row')} to {output}.")
