"""Names the cells of a query that the training rows say little about."""

import numpy as np

from knearest.model.ensemble import Ensemble
from knearest.model.explanations import column_parts
from knearest.tables.columns import Column
from knearest.tables.fields import CellWarning, suggest
from knearest.tables.schema import Encoded, Schema

FAR_SPANS = 1.0  # a value is far when it lies this many times the training range beyond that range
# Or when it is this many times smaller than the least of an amount that stays well above 0, as kilograms among grams.
FAR_RATIO = 10.0
MANY_LEVELS = 100
MOST_COMPARISONS = 5000  # of an unseen word with a level, in one column, to suggest what was meant


class Usual:
    """What the training rows hold: a range for each number, and the levels of each category."""

    def __init__(self, schema: Schema, matrix: np.ndarray) -> None:
        self.schema = schema
        low, high = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
        measured = [field.part == "number" and field.column not in schema.levels for field in schema.fields]
        reach = np.where(np.array(measured) & (high > low), FAR_SPANS * (high - low), np.inf)
        self.least, self.greatest = low - reach, high + reach
        amounts = np.array([schema.infos[field.column].kind == "number" for field in schema.fields]) & (low > high / 5)
        np.maximum(self.least, low / FAR_RATIO, out=self.least, where=amounts & (high > low))
        self.closed_fields = [
            at
            for at, field in enumerate(schema.fields)
            if field.column in schema.levels and not _is_open_ended(schema.table.columns[field.column])
        ]

    def unseen_cells(self, queries: Encoded) -> list[CellWarning]:
        """Categories that no training row had."""
        found = []
        uncoded = ~(queries.matrix[:, self.closed_fields] >= 0)  # `UNSEEN`, or for an ordered category a gap
        for at in np.flatnonzero(uncoded.any(axis=0)).tolist():
            place = self.schema.fields[self.closed_fields[at]].column
            given, levels = queries.columns[place], self.schema.levels[place].levels
            messages: dict[str, str] = {}
            for row in np.flatnonzero(uncoded[:, at] & ~given.missing).tolist():
                if (value := given.cell(row)) not in messages:
                    hint = suggest(value, levels) if len(levels) * (len(messages) + 1) < MOST_COMPARISONS else ""
                    messages[value] = f"{value!r} in column {given.name!r} is a category not seen in training{hint}"
                found.append(CellWarning(row, given.name, "unseen", value, messages[value]))
        return found

    def far_cells(self, queries: Encoded) -> list[CellWarning]:
        """Values far outside the training range. A learned metric may ignore their column, but the user should not."""
        rows, fields = np.nonzero((queries.matrix < self.least) | (queries.matrix > self.greatest))
        found = []
        for row, field in zip(rows.tolist(), fields.tolist(), strict=True):
            column = queries.columns[self.schema.fields[field].column]
            value = column.cell(row)
            message = f"{value} in column {column.name!r} is far outside the range of the training rows"
            found.append(CellWarning(row, column.name, "far", value, message))
        return found


def far_rows(ensemble: Ensemble, schema: Schema, queries: Encoded, rows: np.ndarray) -> list[CellWarning]:
    """For `rows` that have no near training row, the cell that adds most to the distance from the nearest."""
    if not len(rows):
        return []
    member, matrix, found = ensemble.members[0], queries.matrix[rows], []
    nearest = member.poll.index.search(member.view.space.coordinates(matrix), 1)[1][:, 0]
    parts = column_parts(member.view.space, schema, matrix, ensemble.examples.matrix[nearest])
    for row, place in zip(rows.tolist(), np.take(schema.used, parts.argmax(axis=1)).tolist(), strict=True):
        column = queries.columns[place]
        value = "" if column.missing[row] else column.cell(row)
        message = f"the row is far from every training row, most of all by {value or 'a gap'} in column {column.name!r}"
        found.append(CellWarning(row, column.name, "far", value, message))
    return found


def by_row(warnings: list[CellWarning]) -> list[CellWarning]:
    return sorted(warnings, key=lambda warning: warning.row)


def _is_open_ended(column: Column) -> bool:
    """True for the likes of ticket numbers, where so many values occur once that a new one is no news."""
    if len(column.levels) <= MANY_LEVELS:
        return False
    counts = np.bincount(column.values[~column.missing])
    return bool(np.count_nonzero(counts == 1) > counts.sum() / 3)
