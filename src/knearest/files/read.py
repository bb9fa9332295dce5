"""Reading a table from CSV, TSV, a workbook, Parquet or standard input, whole or in blocks."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path

import polars as pl

from knearest.files.columns import ColumnReader
from knearest.files.columns.categories import unify
from knearest.files.columns.conventions import Conventions
from knearest.files.layout import Layout
from knearest.files.names import find_names, match_names
from knearest.files.options import ReadOptions, TableError
from knearest.files.sources import open_source
from knearest.files.sources.source import Source
from knearest.files.template import Style, Template
from knearest.files.text import listing
from knearest.files.totals import Sums

AS_FOUND = ReadOptions()

Cells = tuple[pl.DataFrame, pl.Series | None]  # rows of data under their names, and their lines if they have any


@dataclass(frozen=True)
class Table:
    """A file's rows, or one block of them."""

    source: Source
    frame: pl.DataFrame  # the columns with their types
    cells: pl.DataFrame  # every column as it is written
    lines: pl.Series | None  # each row's line in the file; None for Parquet
    start: int  # how many rows came before this block
    style: Style
    notes: list[str]  # what was skipped or assumed; one list for all the blocks of a file

    def place(self, row: int) -> str:
        """A row of this block (from 0), as its user finds it: "new.csv, row 3 (line 4)"."""
        line = "" if self.lines is None else f" (line {self.lines[row]})"
        return f"{self.source.name}, row {self.start + row + 1}{line}"

    def labels(self, name: str) -> pl.Series:
        """A column as class labels, spelt as in the file: 007 stays 007, but 1 and 1.0 are one class."""
        cells, values = self.cells[name], self.frame[name]
        if cells.dtype != pl.String:
            return values.cast(pl.String)
        cells = cells.set(values.is_null(), None)
        return unify(cells, self.style.keep_case, values if values.dtype.is_numeric() else None)[0]


def read_table(
    path: str | Path,
    options: ReadOptions = AS_FOUND,
    *,
    like: Template | None = None,
    ignore: Sequence[str] = (),
) -> Table:
    """Reads a whole file; "-" is standard input. Raises `TableError` where it is ambiguous or damaged.

    With `like`, the frame has that template's columns, names and types. Columns in `ignore` are left out of it.

    >>> read_table("examples/penguins.csv").frame.shape
    (344, 8)
    """
    with open_source(path, options) as source:
        blocks = list(_named(source, options, like))
    if len(blocks) > 1:  # a column's type is decided from all of its cells
        cells, lines = zip(*blocks, strict=True)
        whole = pl.concat(block.cast(cells[-1].schema) for block in cells)  # later blocks may know more categories
        blocks = [(whole, None if source.typed else pl.concat(lines))]
    (table,) = _without_totals(_typed(source, iter(blocks), options, like, ignore), options)
    return table


def stream_table(path: str | Path, options: ReadOptions = AS_FOUND, *, like: Template) -> Iterator[Table]:
    """As `read_table`, in blocks of a few megabytes, so that the file may be larger than memory."""
    with open_source(path, options) as source:
        yield from _without_totals(_typed(source, _named(source, options, like), options, like), options)


def _named(source: Source, options: ReadOptions, like: Template | None) -> Iterator[Cells]:
    """No block is empty."""
    grids = source.blocks()
    if source.typed:
        yield from ((block, None) for block in grids)
        return
    if (first := next(grids, None)) is None:
        raise TableError(f"{source.name} is empty.")
    layout = Layout(first, source.name, options, like.rows.columns if like else (), source.notes)
    if not layout.header and like:
        layout.names = dict(zip(layout.names, _names_by_place(len(layout.names), like, source.name), strict=True))
        source.notes.append("There is no header, so the columns were taken in the order of the training file.")
    elif not layout.header:
        source.notes.append(
            f"There is no header, so the columns are named column_1 to column_{len(layout.names)}. "
            f"If line {layout.first_line} does hold the names, give --header {layout.first_line}."
        )
    yield from layout.rows(chain([first], grids))


def _typed(
    source: Source, blocks: Iterator[Cells], options: ReadOptions, like: Template | None, ignore: Sequence[str] = ()
) -> Iterator[Table]:
    if (first := next(blocks, None)) is None:
        raise TableError(f"{source.name} has no rows of data.")
    names, trained = first[0].columns, like.style if like else Style()
    categories, ignored = find_names(options.category, names, source.name), find_names(ignore, names, source.name)
    # The columns to read, each with the name to give it.
    wanted = _matched(names, like, source.name) if like else {name: name for name in names if name not in ignored}
    style = Style(
        source.separator,
        names,
        missing=[*trained.missing, *options.missing],
        lenient=[*trained.lenient, *find_names(options.number, list(wanted.values()), source.name)],
        keep_case=options.keep_case or trained.keep_case,
    )
    conventions, start = Conventions(style, options, trained), 0
    for cells, lines in chain([first], blocks):
        untyped = Table(source, cells.select(list(wanted)).rename(wanted), cells, lines, start, style, source.notes)
        reader = ColumnReader(conventions, like, source.notes, untyped.place)
        yield replace(untyped, frame=reader.read(untyped.frame, categories))
        start += cells.height


def _without_totals(tables: Iterator[Table], options: ReadOptions) -> Iterator[Table]:
    """Without a last row that adds up the others."""
    last, sums = next(tables), Sums()
    if last.lines is None or options.footer is not None:
        yield from chain([last], tables)
        return
    for table in tables:
        sums.add(last.frame)
        yield last
        last = table
    sums.add(last.frame[:-1])
    if last.lines is not None and sums.are_in(last.frame[-1:]):
        last.notes.append(f"Skipped line {last.lines[-1]}, which adds up the rows above it. --footer 0 keeps it.")
        last = replace(last, frame=last.frame[:-1], cells=last.cells[:-1], lines=last.lines[:-1])
    if last.cells.height:
        yield last


def _names_by_place(count: int, like: Template, source: str) -> list[str]:
    """The names of a file without a header: the training file's, with or without those that are not needed."""
    every = like.style.names or like.rows.columns
    for names in (every, [name for name in every if name != like.target], like.rows.columns):
        if len(names) == count:
            return names
    raise TableError(
        f"{source} has no header, and {count} columns where the training file had {len(every)}. "
        f"Add a first line with the names: {listing(like.rows.columns, 30)}."
    )


def _matched(names: list[str], like: Template, source: str) -> dict[str, str]:
    """For each of the template's columns, its spelling among `names` and its own."""
    found = match_names(like.rows.columns, names)
    if like.target in like.rows.columns and like.target not in found:
        raise TableError(
            f"{source} lacks the column {like.target!r}, so there is nothing to score. Add the true values."
        )
    if absent := [name for name in like.rows.columns if name not in found]:
        spare = [name for name in names if name not in found.values()]
        raise TableError(
            f"{source} lacks the column{'s' * (len(absent) > 1)} {listing(absent, 10)}. "
            + (f"It has {listing(spare, 10)} instead: rename or add" if spare else "Add")
            + f" what is absent; its cells may be empty.{like.remedy}"
        )
    return {spelling: name for name, spelling in found.items()}
