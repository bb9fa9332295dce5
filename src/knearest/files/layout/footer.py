"""Totals and remarks, known by their words. `files.totals` knows the others by their sums."""

import re
from itertools import pairwise

import polars as pl

from knearest.files.frames import columns_with
from knearest.files.grid import Row
from knearest.files.layout.body import Body, is_word

TOTALS = r"(grand |sub-?)?total(s|e|es)?|totaal|sum|summe|gesamt(summe|ergebnis)?|ergebnis"
STATISTICS = r"mean|average|avg|median|min|max|count"
TOTAL, STATISTIC = re.compile(rf"(?i)({TOTALS})\W*"), re.compile(rf"(?i)({STATISTICS})\W*")
SUMMARY = re.compile(rf"(?i)\b({TOTALS})\b|^({STATISTICS}|all)\W*$")  # where a number or a date should be


def is_total(row: Row, body: Body) -> bool:
    """Whether a row is called a total, and has no other text. Among text, "Total Recall" may be a name."""
    place = next(iter(row.cells))
    if place in body.valued:
        return bool(SUMMARY.search(row.first)) and not body.texts(row)
    return bool(TOTAL.fullmatch(row.first)) and len(body.texts(row)) == 1 and not body.recurring(row)


def footer_start(rows: list[Row], body: Body, n_columns: int) -> Row | None:
    """Among a file's last rows, the first of the totals, sources and remarks that it ends with."""
    start = None
    for before, row in reversed(list(pairwise(rows))):
        short = row.width < body.width or len(row.cells) * 2 <= n_columns
        prose = is_word(row.first) and not body.values(row) and not body.recurring(row)
        if is_total(row, body) or (short and row.is_label and not body.recurring(row)):
            start = row
        elif short and prose:
            if row.line > before.line + 1 or (n_columns > 1 and _is_remark(row, body)):
                start = row
        elif not STATISTIC.fullmatch(row.first):  # "Average" may be a category, unless a total stands above it
            break
    return start


def _is_remark(row: Row, body: Body) -> bool:
    """Whether a row is one cell that ends its line, stands among numbers, or has more words than its column's."""
    if len(row.cells) > 1:
        return False
    (place,) = row.cells
    others = (len(cell.split()) for cell in body.counts.get(place, ()) if cell != row.first)
    return row.width < body.width or place in body.valued or len(row.first.split()) > max(2, max(others, default=0))


def subtotals(grid: pl.DataFrame, places: list[str], body: Body) -> pl.Series:
    """A mask of the rows that a spreadsheet puts under each group: "North Total" under "North", with an empty cell."""
    labels = [place for place in places if int(place) not in body.valued or place == places[0]]
    ending = "(?i)( |^sub-?)(total|ergebnis)$"
    tests = []
    for cell in map(pl.col, columns_with(grid, labels, ending)):
        group = cell.str.replace(ending, "")
        tests.append((group != cell) & ((group == "") | (group == cell.forward_fill().shift())))
    if not tests:
        return pl.zeros(grid.height, pl.Boolean, eager=True)
    has_gap = pl.any_horizontal(pl.col(places).is_null())
    return grid.select((pl.any_horizontal(tests) & has_gap).fill_null(False)).to_series()
