"""Where the table is in a sheet of cells: its header, and its rows among titles, comments, units and footers.

A grid is a frame of trimmed text cells, null where empty, in columns "0", "1", ..., followed by each row's "line" in
the file (its row in a spreadsheet) and its "width", the number of cells that were written there.
"""

import re
import unicodedata
from collections import Counter
from collections.abc import Collection, Iterator
from itertools import pairwise
from typing import NamedTuple

import polars as pl

from knearest.files.frames import columns_with
from knearest.files.gaps import AMONG_VALUES
from knearest.files.names import name_key
from knearest.files.options import TableError
from knearest.files.text import counted

SAMPLE_CELLS, SAMPLE_ROWS = 20_000, 300  # how much of the top is looked at to tell a header from data
MARGIN = 30  # the most rows in a footer
CELLS = pl.exclude("line", "width")
VALUE = re.compile(r"\W*\d(?:[\d\W]|(?<=[\d.])[eET](?=[-+\d])|Z$|[AP]M$)*")  # a number, a date or a time
GAP = re.compile(AMONG_VALUES)
TOTAL = re.compile(r"(?i)((grand |sub)?total(s|e|es)?|totaal|sum|summe|gesamt(summe)?|ergebnis)\W*")
STATISTIC = re.compile(r"(?i)(mean|average|median|min|max|count)\W*")


def tidy_grid(cells: pl.DataFrame, first_line: int, widths: pl.Series) -> pl.DataFrame:
    """The grid of a block of text cells."""
    trimmed = pl.all().str.strip_chars()
    return cells.select(
        pl.when(trimmed != "").then(trimmed),
        line=pl.int_range(first_line, first_line + cells.height),
        width=widths.cast(pl.Int64),
    )


class Row(NamedTuple):
    line: int
    width: int
    cells: dict[int, str]  # the filled ones, by their place

    @property
    def first(self) -> str:
        return next(iter(self.cells.values()))


def _rows(grid: pl.DataFrame) -> list[Row]:
    """The rows that are not blank. The stray commas that end some exports' lines count as nothing."""
    rows = []
    for line, width, *cells in grid.select("line", "width", CELLS).iter_rows():
        if filled := {place: cell for place, cell in enumerate(cells) if cell and cell.strip(",;")}:
            rows.append(Row(line, width, filled))
    return rows


def _is_word(cell: str) -> bool:
    return not VALUE.fullmatch(cell) and not GAP.match(cell)


def _is_label(row: Row) -> bool:
    """Whether a row starts as a comment does, or as "Exported:" does."""
    return row.first.endswith(":") or row.first == "#" or row.first.startswith(("# ", "```", "sep="))


class Body:
    """What the rows of data look like, judged from a sample that may include a few other rows."""

    def __init__(self, rows: list[Row]) -> None:
        rows = [row for row in rows if not row.first.startswith("# ")] or rows
        self.filled = sorted(len(row.cells) for row in rows)[len(rows) * 3 // 4]
        wide = [row for row in rows if self.is_wide(row)]
        self.width = Counter(row.width for row in reversed(wide)).most_common(1)[0][0]
        self.counts: dict[int, Counter[str]] = {}
        for row in wide:
            for place, cell in row.cells.items():
                self.counts.setdefault(place, Counter())[cell] += 1
        self.valued = set()  # the places that hold numbers or dates
        for place, counts in self.counts.items():
            values = sum(count for cell, count in counts.items() if VALUE.fullmatch(cell))
            words = sum(count for cell, count in counts.items() if _is_word(cell))
            if values and values >= words - 1:
                self.valued.add(place)

    def is_wide(self, row: Row) -> bool:
        return len(row.cells) >= min(self.filled, max(2, self.filled / 2))

    def values(self, row: Row) -> dict[int, str]:
        return {place: cell for place, cell in row.cells.items() if place in self.valued and VALUE.fullmatch(cell)}

    def words(self, row: Row) -> int:
        """How many cells hold a word where data has a number or a date."""
        return sum(place in self.valued and _is_word(cell) for place, cell in row.cells.items())

    def texts(self, row: Row) -> dict[int, str]:
        return {place: cell for place, cell in row.cells.items() if place not in self.valued}

    def recurring(self, row: Row) -> int:
        """How many text cells are found again in their column, as categories are and names are not."""
        return sum(self.counts.get(place, Counter())[cell] > 1 for place, cell in self.texts(row).items())

    def is_header(self, row: Row) -> bool:
        # A header may be written as a comment, and a form's questions may end in colons.
        aside = row.width != self.width if row.first.startswith("#") else _is_label(row) and len(row.cells) < 3
        wide = self.is_wide(row) or (self.filled == 2 and set(row.cells) == {1})  # an index and one column
        if not wide or aside:
            return False
        values, words, recurring = self.values(row), self.words(row), self.recurring(row)
        if not self.valued:
            return recurring * 2 <= len(row.cells) - 1
        if values and not recurring and self._are_names(values, len(row.cells) - len(values)):
            return True
        return words > 0 and words + len(self.texts(row)) > 2 * recurring + len(values)

    def _are_names(self, values: dict[int, str], other_cells: int) -> bool:
        """Whether numbers are column names: 0, 1, 2..., years over other numbers, or the steps of a spectrum."""
        if not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in values.values()):
            return False
        numbers = [float(cell) for cell in values.values()]
        steps = [after - before for before, after in pairwise(numbers)]
        if not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
            return False
        year = re.compile(r"(19|20)\d\d").fullmatch
        if all(map(year, values.values())):
            below = [cell for place in values for cell in self.counts[place]]
            return sum(not year(cell) for cell in below) > 0.75 * (len(below) - len(values)) and other_cells > 0
        is_count = numbers == list(range(len(numbers))) and len(numbers) + other_cells > 2 and len(numbers) > 1
        return is_count or (len(steps) > 6 and max(map(abs, steps)) < 1.1 * min(map(abs, steps)))

    def is_units(self, row: Row) -> bool:
        if self.values(row) or self.recurring(row):
            return False
        return self.words(row) > bool(self.texts(row)) or set(row.cells.values()) == {"-"}

    def is_remark(self, row: Row) -> bool:
        """Whether a row's one cell stands among numbers, or has clearly more words than the others in its column."""
        (place,) = row.cells
        others = (len(cell.split()) for cell in self.counts.get(place, ()) if cell != row.first)
        return place in self.valued or len(row.first.split()) > max(2, max(others, default=0))

    def is_total(self, row: Row) -> bool:
        place = next(iter(row.cells))
        named = TOTAL.fullmatch(row.first) or (place in self.valued and STATISTIC.fullmatch(row.first))
        return bool(named) and self.counts.get(place, Counter())[row.first] < 2 and set(self.texts(row)) <= {place}


class Layout:
    """The header of a file, found from its first grid. `rows` then cuts every grid down to the named data.

    `header` is the line of the names, 0 for none, or None to find it; `known` are names to expect there.
    """

    def __init__(self, grid: pl.DataFrame, source: str, header: int | None, known: Collection[str], notes: list[str]):
        self.source, self.notes = source, notes
        top = grid.filter(pl.col("line") >= (header or 0))
        top_rows = _rows(top.head(SAMPLE_ROWS if grid.width < 60 else max(20, SAMPLE_CELLS // grid.width)))
        if not top_rows:
            raise TableError(f"{source} is empty." if not header else f"{source} has nothing from line {header} on.")
        self.body = Body(top_rows)
        self.header = top_rows[0] if header else None if header == 0 else self._find_header(top_rows, known)
        self.first_line = self._first_line(top_rows)
        self.names = self._name_columns(grid.filter(pl.col("line") >= self.first_line))

    def _find_header(self, rows: list[Row], known: Collection[str]) -> Row | None:
        if keys := set(map(name_key, known)):
            hits = [len(keys.intersection(map(name_key, row.cells.values()))) for row in rows[:100]]
            if max(hits) * 2 > len(keys):
                return rows[hits.index(max(hits))]
        found: list[Row] = []
        data_rows = 0
        for before, row in pairwise([rows[0], *rows]):
            if self.body.is_header(row):
                # What stands above a blank line is a preamble, if a header follows.
                found = [row] if row.line > before.line + 1 and not data_rows else [*found, row]
                if not self.body.valued and not row.first.startswith("# "):
                    break
            elif self.body.is_wide(row) and not _is_label(row):
                data_rows += 1
                if found or data_rows > 2:
                    break
        found = [row for row in found if not row.first.startswith("# ")] or found[-1:]
        # Rows of group names or of units repeat themselves, or leave cells empty. An index column has no name.
        return max(found, key=lambda row: len({cell for place, cell in row.cells.items() if place}), default=None)

    def _first_line(self, rows: list[Row]) -> int:
        if self.header:
            start, line = self.header, self.header.line + 1
            below = [row for row in rows if row.line >= line]
            if len(below) > 1 and self.body.is_units(below[0]):
                self.notes.append(f"Skipped line {below[0].line}, which holds units, not values.")
                line = below[0].line + 1
        else:
            data = (row for row in rows if self.body.is_wide(row) or self.body.values(row))
            start = next((row for row in data if not _is_label(row)), rows[0])
            line = start.line
        if above := sum(row.line < start.line for row in rows):
            self.notes.append(f"Skipped {counted(above, 'line')} above the table, which starts at line {start.line}.")
        return line

    def _name_columns(self, data: pl.DataFrame) -> dict[str, str]:
        """The names of the grid's columns that belong to the table."""
        places = data.select(CELLS).columns
        used = set(columns_with(data, places, "[^,;]"))
        filled = [place in used for place in places]
        given = {place: _clean_name(cell) for place, cell in self.header.cells.items()} if self.header else {}
        width = self.header.width if self.header else self.body.width
        if given and self.body.width == width + 1 and filled[width] and data["0"].is_unique().all():
            # R writes no cell at all above its row names.
            given, width = {place + 1: name for place, name in given.items()}, width + 1
        if 0 in given:
            given[0] = re.sub(r"^# +(?=\w)|^Unnamed: 0$", "", given[0])
        start = min(place for place, is_filled in enumerate([*filled, True]) if is_filled or place in given)
        end = max((place + 1 for place in range(width) if filled[place] or place in given), default=0)
        names: dict[str, str] = {}
        self.skipped = set()
        for place in range(start, end):
            name = given.get(place)
            if given and not name and place == start and _is_index(data[str(place)]):
                self.skipped.add(str(place))
                self.notes.append("Skipped the first column, which has no name and numbers the rows.")
            elif name or filled[place] or not given:
                names[str(place)] = self._unique(name or f"column_{place - start + 1}", names.values(), given.values())
        return names

    def _unique(self, name: str, taken: Collection[str], given: Collection[str]) -> str:
        if name not in taken:
            return name
        numbered = (f"{name}_{number}" for number in range(2, len(taken) + len(given) + 3))
        other = next(other for other in numbered if other not in taken and other not in given)
        self.notes.append(f"Two columns are named {name!r}; the later one is now {other!r}.")
        return other

    def rows(self, first: pl.DataFrame, grids: Iterator[pl.DataFrame]) -> Iterator[tuple[pl.DataFrame, pl.Series]]:
        """For each block, its rows of data under their names, and their lines."""
        kept, short = 0, []
        ends: list[int] = []  # the first and the last line so far
        for grid in self._data_grids(first, grids):
            if grid.height:
                kept, ends = kept + grid.height, [(ends or grid["line"])[0], grid["line"][-1]]
                short += grid.filter(pl.col("width") <= int(list(self.names)[-1]))["line"].head(1).to_list()
                yield grid.select(list(self.names)).rename(self.names), grid["line"]
        if ends and (skipped := ends[1] - ends[0] + 1 - kept):
            self.notes.append(f"Skipped {counted(skipped, 'line')} among the rows (blank, comment or header).")
        if short:
            self.notes.append(f"Line {short[0]} is the first that ends early. Absent cells were read as missing.")

    def _data_grids(self, first: pl.DataFrame, grids: Iterator[pl.DataFrame]) -> Iterator[pl.DataFrame]:
        held = first.filter(pl.col("line") >= self.first_line)
        for grid in grids:
            # The last rows wait for the next block: only at the end of the file can they be a footer.
            cut = max(0, held.height - MARGIN)
            yield self._data(held[:cut])
            held = pl.concat([held[cut:], grid], how="diagonal")
        yield self._data(self._without_footer(held))

    def _without_footer(self, grid: pl.DataFrame) -> pl.DataFrame:
        filled = grid.select(pl.any_horizontal(pl.col(list(self.names)).is_not_null())).to_series()
        rows, body, start = _rows(grid[filled.arg_true().tail(MARGIN)]), self.body, None
        for before, row in reversed(list(pairwise(rows))):
            lone = len(row.cells) == 1 and len(self.names) > 1
            short = row.width < body.width or len(row.cells) * 2 <= len(self.names)
            prose = _is_word(row.first) and not body.values(row) and not body.recurring(row)
            if body.is_total(row) or (short and _is_label(row) and not body.recurring(row)):
                start = row
            elif not (short and prose):
                break
            elif row.line > before.line + 1 or (lone and (row.width < body.width or body.is_remark(row))):
                start = row
        if start is None:
            return grid
        self.notes.append(f"Skipped the footer, from line {start.line} ({start.first[:40]!r}) on.")
        return grid.filter(pl.col("line") < start.line)

    def _data(self, grid: pl.DataFrame) -> pl.DataFrame:
        filled = pl.sum_horizontal(pl.col([*self.names, *self.skipped]).is_not_null())
        short = (pl.col("width") < self.body.width) | (filled == 1)
        other = pl.col("0").str.contains(r"^#( |$)|^```") & short
        if self.header and self.body.valued:
            other |= pl.all_horizontal(pl.col(str(place)) == cell for place, cell in self.header.cells.items())
        grid = grid.filter(filled > 0, ~other.fill_null(False))
        for place in grid.select(CELLS.exclude(*self.names, *self.skipped)).columns:
            if len(stray := grid.filter(pl.col(place).str.contains(r"\w"))):
                raise TableError(
                    f"{self.source}, line {stray['line'][0]}: {stray[place][0]!r} stands beyond the last column. "
                    "A cell that holds the separator needs quotes around it. If the separator or the header was "
                    "misjudged, give --separator or --header."
                )
        return grid


def _clean_name(cell: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", cell).split())
    return f"({name})" if re.fullmatch(r"\*|\^.*\$", name) else name  # Polars would take these for patterns


def _is_index(cells: pl.Series) -> bool:
    numbers = cells.drop_nulls().cast(pl.Int64, strict=False)
    # A footer may stand in this column too.
    return numbers.null_count() * 4 <= len(numbers) and numbers.drop_nulls().is_unique().all()
