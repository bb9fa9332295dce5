"""Where the table is in a file's grids: its header, and its rows among titles, comments, units, totals and remarks."""

from collections.abc import Collection, Iterable, Iterator

import polars as pl

from knearest.files.grid import CELLS, Row, filled_rows
from knearest.files.layout.body import Body
from knearest.files.layout.footer import footer_start, is_total, subtotals
from knearest.files.layout.header import find_header, holds_units
from knearest.files.layout.naming import name_columns
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import counted

SAMPLE_CELLS, SAMPLE_ROWS = 20_000, 300  # how much of the top is looked at to tell a header from data
LONGEST_FOOTER = 30  # rows
LINE = pl.col("line")


class Layout:
    """The header of a file, found from its first grid. `rows` then cuts every grid down to the named data.

    `known` are names to expect in the header.
    """

    def __init__(
        self, grid: pl.DataFrame, source: str, options: ReadOptions, known: Collection[str], notes: list[str]
    ) -> None:
        self.source, self.footer, self.notes = source, options.footer, notes
        grid = self._above_footer(grid).filter((options.header or 0) <= LINE)
        top = filled_rows(grid.head(SAMPLE_ROWS if grid.width < 60 else max(20, SAMPLE_CELLS // grid.width)))
        if not top and (options.header or options.footer):
            raise TableError(f"{source} has nothing in the lines that --header and --footer leave.")
        if not top:
            raise TableError(f"{source} is empty.")
        self.body = Body(top)
        if options.header is None:
            self.header = find_header(top, self.body, known)
        else:
            self.header = top[0] if options.header else None
        self.first_line = self._first_line(top)
        self.names, self.index = name_columns(grid.filter(self.first_line <= LINE), self.header, self.body.width, notes)

    def _first_line(self, top: list[Row]) -> int:
        """Where the data begins."""
        data = (row for row in top if (self.body.is_wide(row) or self.body.values(row)) and not row.is_label)
        start = self.header or next(data, top[0])
        if above := top.index(start):
            self.notes.append(f"Skipped {counted(above, 'line')} above the table, which starts at line {start.line}.")
        if not self.header:
            return start.line
        for row in top[above + 1 : -1][:2]:
            if holds_units(row, self.body) and start is self.header:
                self.notes.append(f"Skipped line {row.line}, which holds units, not values.")
            elif self.footer != 0 and self.body.values(row) and is_total(row, self.body):
                self.notes.append(f"Skipped line {row.line} ({row.first[:40]!r}), a total. --footer 0 keeps it.")
            else:
                break
            start = row
        return start.line + 1

    def rows(self, grids: Iterable[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """For each block that has any, its rows of data under their names, and their lines."""
        first_line = last_line = first_short = None
        kept, last_place = 0, max(map(int, self.names), default=0)
        for grid in map(self._data, self._table_grids(grids)):
            if grid.height:
                kept, first_line, last_line = kept + grid.height, first_line or grid["line"][0], grid["line"][-1]
                first_short = first_short or grid["line"].filter(grid["width"] <= last_place).first()
                yield grid.select(list(self.names)).rename(self.names), grid["line"]
        if first_line and last_line and (skipped := last_line - first_line + 1 - kept):
            self.notes.append(f"Skipped {counted(skipped, 'line')} among the rows (blank, comment, header or total).")
        if first_short:
            self.notes.append(f"Line {first_short!s} is the first that ends early. Absent cells were read as missing.")

    def _table_grids(self, grids: Iterable[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        """The lines from the first of the data to the last, without subtotals."""
        held = pl.DataFrame()
        for grid in grids:
            # The last rows wait for the next block: only at the end of the file can they be a footer.
            if held.height > LONGEST_FOOTER:
                yield held[:-LONGEST_FOOTER]
            grid = self._above_footer(grid).filter(self.first_line <= LINE)
            held = pl.concat([held.tail(LONGEST_FOOTER), grid], how="diagonal")
            if self.footer != 0 and (found := subtotals(held, list(self.names), self.body)).any():
                held = held.filter(~found)
        yield self._without_footer(held) if self.footer is None else held

    def _above_footer(self, grid: pl.DataFrame) -> pl.DataFrame:
        return grid.filter(self.footer > LINE) if self.footer else grid

    def _without_footer(self, grid: pl.DataFrame) -> pl.DataFrame:
        filled = grid.select(pl.any_horizontal(pl.col(list(self.names)).is_not_null())).to_series()
        start = footer_start(filled_rows(grid[filled.arg_true().tail(LONGEST_FOOTER)]), self.body, len(self.names))
        if start is None:
            return grid
        self.notes.append(f"Skipped the footer, from line {start.line} ({start.first[:40]!r}) on. --footer 0 keeps it.")
        return grid.filter(start.line > LINE)

    def _data(self, grid: pl.DataFrame) -> pl.DataFrame:
        """Without blank rows, comments and repeats of the header."""
        places = [*self.names, *self.index]
        filled = pl.sum_horizontal(pl.col(places).is_not_null())
        short = (pl.col("width") < self.body.width) | (filled == 1)
        other = pl.col("0").str.contains(r"^#( |$)|^```") & short
        if self.header and self.body.valued:
            other |= pl.all_horizontal(pl.col(str(place)) == cell for place, cell in self.header.cells.items())
        grid = grid.filter(filled > 0, ~other.fill_null(False))
        for place in grid.select(CELLS.exclude(places)).columns:
            if len(stray := grid.filter(pl.col(place).str.contains(r"\w"))):
                raise TableError(
                    f"{self.source}, line {stray['line'][0]}: {stray[place][0]!r} stands beyond the last column. "
                    "A cell that holds the separator needs quotes around it. If the table's shape was misjudged, "
                    "give --separator, --header or --footer."
                )
        return grid
