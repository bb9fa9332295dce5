"""Who voted, how far away they are, and each column's part in that."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from knearest.model.ensemble import Ensemble
from knearest.model.results import Explanation, Predictions
from knearest.model.training import Training
from knearest.tables.schema import Schema
from knearest.tables.space import Space
from knearest.tuning.examples import shuffled
from knearest.voting.voters import Voters

PAIRS = 1000  # of random rows, over which a column's weight is measured
CHUNK_VALUES = 2**15  # pairs times terms, whose parts are worked out at a time: they then stay in cache


class Account(NamedTuple):
    """One query's voters, as rows of the user's table, the largest share first."""

    rows: np.ndarray
    shares: np.ndarray
    distances: np.ndarray
    parts: np.ndarray
    adjustment: float


def explain(
    ensemble: Ensemble, training: Training, matrix: np.ndarray, predictions: Predictions, votes: np.ndarray | None
) -> list[Explanation]:
    """For each row of `matrix`, the training rows behind its line of `predictions` and `votes`."""
    if not len(matrix):
        return []
    schema, target, accounts = training.schema, training.target, list(_accounts(ensemble, training, matrix))
    neighbors = schema.table.take(np.concatenate([account.rows for account in accounts])).to_polars()
    warnings = defaultdict(list)
    for warning in predictions.warnings:
        warnings[warning.row].append(warning)

    def by_class(table: np.ndarray | None, query: int) -> dict[Any, float] | None:
        if table is None or target.classes is None:
            return None
        return dict(zip(target.classes.tolist(), table[query].tolist(), strict=True))

    found, first = [], 0
    for query, (account, prediction) in enumerate(zip(accounts, predictions.values.tolist(), strict=True)):
        explanation = Explanation(
            prediction=prediction,
            votes=by_class(votes, query),
            probabilities=by_class(predictions.probabilities, query),
            neighbors=neighbors.slice(first, len(account.rows)),
            targets=target.spell(target.values[account.rows]),
            columns=schema.used_names,
            far=bool(predictions.far[query]),
            warnings=warnings[query],
            **account._asdict(),
        )
        found.append(explanation)
        first += len(account.rows)
    return found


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
    firsts = np.searchsorted([field.column for field in schema.fields], schema.used)
    parts, size = (
        np.empty((len(rows), len(firsts))),
        max(1, CHUNK_VALUES // (space.embedding.n_terms + len(space.embedding.mixing))),
    )
    for start in range(0, len(rows), size):
        some = slice(start, start + size)
        parts[some] = np.add.reduceat(space.parts(queries[some], rows[some]), firsts, axis=1)
    return parts


def _accounts(ensemble: Ensemble, training: Training, matrix: np.ndarray) -> Iterator[Account]:
    """A row's share, distance and parts are the means of those in each view, by the views' shares."""
    examples, members = ensemble.examples, ensemble.members
    class_weights = None if examples.class_weight is None else examples.class_weight[examples.targets]
    voters = list(zip(*(member.voters(matrix, class_weights) for member in members), strict=True))
    voted = [np.unique(np.concatenate([each.rows for each in by_view])) for by_view in voters]
    counts = [len(each) for each in voted]
    pairs = matrix.repeat(counts, axis=0), examples.matrix[np.concatenate(voted)]
    ends = np.cumsum(counts)[:-1]
    all_parts = np.split(_blended_parts(ensemble, training.schema, *pairs), ends)
    all_moves = np.split(np.array([each.trend(pairs[0]) - each.trend(pairs[1]) for each in members]), ends, axis=1)
    for by_view, own, parts, moves in zip(voters, voted, all_parts, all_moves, strict=True):
        shares, adjustment = _shares_and_adjustment(ensemble, by_view, own, moves)
        distances = by_view[0].distances[np.argsort(by_view[0].rows)] if len(members) == 1 else parts.sum(axis=1)
        rows = training.rows[own]
        order = np.lexsort((rows, distances, -shares))
        yield Account(rows[order], shares[order], distances[order], parts[order], adjustment)


def _shares_and_adjustment(
    ensemble: Ensemble, by_view: Sequence[Voters], voted: np.ndarray, moves: np.ndarray
) -> tuple[np.ndarray, float]:
    """For one query. `moves` (views, voted) is how far each view's trend carries the target of each example."""
    shares, adjustment = np.zeros(len(voted)), 0.0
    for view, voters, moved in zip(ensemble.recipe.views, by_view, moves, strict=True):
        places = np.searchsorted(voted, voters.rows)
        shares[places] += view.share * voters.shares
        adjustment += view.share * float(voters.shares @ moved[places])
    if adjustment:
        mean = shares @ ensemble.examples.targets[voted]
        adjustment = float(np.clip(adjustment, ensemble.bounds[0] - mean, ensemble.bounds[1] - mean))
    return shares, adjustment


def _blended_parts(ensemble: Ensemble, schema: Schema, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
    views = ensemble.recipe.views
    return np.sum([view.share * column_parts(view.space, schema, queries, rows) for view in views], axis=0)
