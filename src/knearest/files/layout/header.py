"""Telling a table's header from the titles above it, and from the units and the data below it."""

import re
from collections.abc import Collection
from itertools import pairwise

from knearest.files.grid import Row
from knearest.files.layout.body import Body
from knearest.files.names import name_key

YEAR = re.compile(r"(19|20)\d\d")
SIGNS = re.compile(r"[-–—=:%‰°$€£¥()\[\] ]+")  # units without a letter, and the rule that a console draws


def find_header(rows: list[Row], body: Body, known: Collection[str]) -> Row | None:
    """The row with most of the `known` names, or else the fullest row of names above the data."""
    if keys := set(map(name_key, known)):
        hits = [len(keys.intersection(map(name_key, row.cells.values()))) for row in rows[:100]]
        if max(hits) * 2 > len(keys):
            return rows[hits.index(max(hits))]
    found = _candidates(rows, body)
    found = [row for row in found if not row.is_comment] or found[-1:]
    # Rows of group names or of units repeat themselves, or leave cells empty. An index column has no name.
    return max(found, key=lambda row: len({cell for place, cell in row.cells.items() if place}), default=None)


def holds_units(row: Row, body: Body) -> bool:
    """Whether the row under the header is no data."""
    if body.values(row) or body.recurring(row):
        return False
    return body.words(row) > bool(body.texts(row)) or all(map(SIGNS.fullmatch, row.cells.values()))


def _candidates(rows: list[Row], body: Body) -> list[Row]:
    """The rows that look like names, before the data begins. Two rows of export details may look like data."""
    found: list[Row] = []
    data_rows = 0
    for before, row in pairwise([rows[0], *rows]):
        if _holds_names(row, body):
            # What stands above a blank line is a preamble, if a header follows.
            found = [row] if row.line > before.line + 1 and not data_rows else [*found, row]
            if not body.valued and not row.is_comment:
                break
        elif body.is_wide(row) and not row.is_label:
            data_rows += 1
            if found or data_rows > 2:
                break
    return found


def _holds_names(row: Row, body: Body) -> bool:
    # A header may be written as a comment, and a form's questions may end in colons.
    aside = row.width != body.width if row.first.startswith("#") else row.is_label and len(row.cells) < 3
    wide = body.is_wide(row) or (body.filled == 2 and set(row.cells) == {1})  # an index and one column
    if not wide or aside:
        return False
    values, words, recurring = body.values(row), body.words(row), body.recurring(row)
    if not body.valued:
        return recurring * 2 <= len(row.cells) - 1
    if values and not recurring and _numbers_are_names(values, len(row.cells) - len(values), body):
        return True
    return words > 0 and words + len(body.texts(row)) > 2 * recurring + len(values)


def _numbers_are_names(values: dict[int, str], other_cells: int, body: Body) -> bool:
    """Whether these are 0, 1, 2..., years over other numbers, or the steps of a spectrum."""
    if not all(re.fullmatch(r"\d+(\.\d+)?", cell) for cell in values.values()):
        return False
    numbers = [float(cell) for cell in values.values()]
    steps = [after - before for before, after in pairwise(numbers)]
    if not (all(step > 0 for step in steps) or all(step < 0 for step in steps)):
        return False
    if all(map(YEAR.fullmatch, values.values())):
        below = [cell for place in values for cell in body.counts[place]]
        return sum(not YEAR.fullmatch(cell) for cell in below) > 0.75 * (len(below) - len(values)) and other_cells > 0
    is_count = numbers == list(range(len(numbers))) and len(numbers) + other_cells > 2 and len(numbers) > 1
    return is_count or (len(steps) > 6 and max(map(abs, steps)) < 1.1 * min(map(abs, steps)))
