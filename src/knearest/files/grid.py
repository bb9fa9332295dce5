"""The grid: a block of a sheet or a text file, before its header is known.

It is a frame of trimmed text cells, null where empty, in columns "0", "1", ..., followed by each row's "line" in the
file (its row in a spreadsheet) and its "width", the number of cells that were written there.
"""

from typing import NamedTuple

import polars as pl

CELLS = pl.exclude("line", "width")


def trimmed(cells: pl.Expr) -> pl.Expr:
    """Text without the spaces around it, and null where nothing is left."""
    return pl.when(cells.str.strip_chars() != "").then(cells.str.strip_chars())


def grid_of(cells: pl.DataFrame, first_line: int, widths: pl.Series) -> pl.DataFrame:
    lines = pl.int_range(first_line, first_line + cells.height)
    return cells.select(trimmed(pl.all()), line=lines, width=widths.cast(pl.Int64))


class Row(NamedTuple):
    line: int
    width: int
    cells: dict[int, str]  # the filled ones, by their place

    @property
    def first(self) -> str:
        return next(iter(self.cells.values()))

    @property
    def is_comment(self) -> bool:
        return self.first.startswith("# ")

    @property
    def is_label(self) -> bool:
        """Whether it starts as a comment does, or as "Exported:" does."""
        return self.first.endswith(":") or self.first == "#" or self.first.startswith(("# ", "```", "sep="))


def filled_rows(grid: pl.DataFrame) -> list[Row]:
    """The rows that are not blank. The stray commas that end some exports' lines count as nothing."""
    rows = []
    for line, width, *cells in grid.select("line", "width", CELLS).iter_rows():
        if filled := {place: cell for place, cell in enumerate(cells) if cell and cell.strip(",;")}:
            rows.append(Row(line, width, filled))
    return rows
