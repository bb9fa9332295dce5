"""Who voted, how far away they are and why, and which cells make a query unlike the training rows."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from knearest.model.ensemble import Ensemble
from knearest.tables.columns import Table
from knearest.tables.fields import CellWarning, Schema
from knearest.tables.space import Space
from knearest.tuning.examples import shuffled

PAIRS = 1000  # of random rows, over which a column's weight is measured
FAR_SPANS = 1.0  # a value is far when it lies this many times the training range beyond that range


class Account(NamedTuple):
    """One query's voters, as positions among the examples."""

    rows: np.ndarray
    shares: np.ndarray
    distances: np.ndarray
    parts: np.ndarray
    adjustment: float


def accounts(ensemble: Ensemble, schema: Schema, matrix: np.ndarray) -> Iterator[Account]:
    """A row's share, distance and parts are the means of those in each view, by the views' shares."""
    examples, members = ensemble.examples, ensemble.members
    class_weights = None if examples.class_weight is None else examples.class_weight[examples.targets]
    for query, *by_view in zip(matrix, *(member.voters(matrix, class_weights) for member in members), strict=True):
        rows = np.unique(np.concatenate([voters.rows for voters in by_view]))
        shares, adjustment = np.zeros(len(rows)), 0.0
        for member, voters in zip(members, by_view, strict=True):
            shares[np.searchsorted(rows, voters.rows)] += member.view.share * voters.shares
            if member.view.trend is not None:
                moves = member.trend(query[None]) - member.trend(examples.matrix[voters.rows])
                adjustment += member.view.share * float(voters.shares @ moves)
        if adjustment:
            mean = shares @ examples.targets[rows]
            adjustment = float(np.clip(adjustment, ensemble.bounds[0] - mean, ensemble.bounds[1] - mean))
        parts = _blended_parts(ensemble, schema, query[None], examples.matrix[rows])
        distances = by_view[0].distances[np.argsort(by_view[0].rows)] if len(members) == 1 else parts.sum(axis=1)
        yield Account(rows, shares, distances, parts, adjustment)


def column_weights(ensemble: Ensemble, schema: Schema) -> np.ndarray:
    """Each used column's mean share of the distance between random pairs of training rows."""
    matrix = ensemble.examples.matrix
    sample = np.resize(shuffled(len(matrix))[: PAIRS + 1], PAIRS + 1)
    parts = np.abs(_blended_parts(ensemble, schema, matrix[sample[1:]], matrix[sample[:-1]]))
    parts = parts[parts.any(axis=1)]
    totals = (parts / parts.sum(axis=1, keepdims=True)).sum(axis=0)  # by pair, or a few far pairs would decide
    return totals / totals.sum() if totals.any() else np.full(len(totals), 1 / len(totals))


def column_parts(space: Space, schema: Schema, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`Space.parts`, added up by used column: (pairs, columns)."""
    if not len(rows):
        return np.empty((0, len(schema.used)))
    firsts = np.unique([field.column for field in schema.fields], return_index=True)[1]
    return np.add.reduceat(space.parts(queries, rows), firsts, axis=1)


def _blended_parts(ensemble: Ensemble, schema: Schema, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    views = ensemble.recipe.views
    return np.sum([view.share * column_parts(view.space, schema, queries, rows) for view in views], axis=0)


def usual_limits(schema: Schema, matrix: np.ndarray) -> np.ndarray:
    """For each field, the least and greatest value that is not far from those in `matrix`: (2, fields)."""
    low, high = np.fmin.reduce(matrix), np.fmax.reduce(matrix)
    limits = np.array([low - FAR_SPANS * (high - low), high + FAR_SPANS * (high - low)])
    measured = [f.part == "number" and schema.infos[f.column].kind in ("number", "date") for f in schema.fields]
    return np.where(np.array(measured) & (high > low), limits, [[-np.inf], [np.inf]])


def far_cells(schema: Schema, limits: np.ndarray, table: Table, matrix: np.ndarray) -> list[CellWarning]:
    """Values far outside the training range. A learned metric may ignore their column, but the user should not."""
    rows, fields = np.nonzero((matrix < limits[0]) | (matrix > limits[1]))
    given = schema.match(table) if len(rows) else {}
    found = []
    for row, field in zip(rows.tolist(), fields.tolist(), strict=True):
        column = given[schema.fields[field].column]
        message = f"{column.cell(row)} in column {column.name!r} is far outside the range of the training rows"
        found.append(CellWarning(row, column.name, "far", column.cell(row), message))
    return found


def far_rows(
    ensemble: Ensemble, schema: Schema, table: Table, matrix: np.ndarray, rows: np.ndarray
) -> list[CellWarning]:
    """For `rows` that have no near training row, the cell that adds most to the distance from the nearest."""
    if not len(rows):
        return []
    member, given, found = ensemble.members[0], schema.match(table), []
    nearest = member.poll.index.search(member.view.space.coordinates(matrix[rows]), 1)[1][:, 0]
    parts = column_parts(member.view.space, schema, matrix[rows], ensemble.examples.matrix[nearest])
    for row, place in zip(rows.tolist(), np.take(schema.used, parts.argmax(axis=1)).tolist(), strict=True):
        column = given[place]
        value = "" if column.missing[row] else column.cell(row)
        message = f"the row is far from every training row, most of all by {value or 'a gap'} in column {column.name!r}"
        found.append(CellWarning(row, column.name, "far", value, message))
    return found
