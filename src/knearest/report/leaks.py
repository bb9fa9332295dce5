"""Columns that give the target away: alone, they predict it almost without error."""

from itertools import permutations

import numpy as np
import polars as pl

FEWEST_ROWS, MOST_ROWS = 30, 20_000
# The share of a trivial guess's error under which a column is suspect. Iris's best column leaves about 0.08.
SUSPECT = {"classification": 0.04, "regression": 0.01}


def leaking_columns(features: pl.DataFrame, target: pl.Series, task: str) -> list[str]:
    """The columns from whose value in half of the rows the target of the other half can be looked up."""
    if len(target) < FEWEST_ROWS or target.n_unique() < 2:
        return []
    rows = np.random.default_rng(0).permutation(len(target))[:MOST_ROWS]
    turns = list(permutations([slice(len(rows) // 2), slice(len(rows) // 2, None)]))
    if task == "classification":
        y = target[rows].rank("dense").to_numpy()
        limit = SUSPECT[task] * (1 - np.bincount(y).max() / len(y))
    else:
        # Ranks, so that a few extreme values neither make nor hide a leak. Few rows leave wide steps to look up.
        y = target[rows].rank().to_numpy()
        limit = (SUSPECT[task] + 50 / len(y) ** 2) * y.var()
    found = []
    for column in features[rows]:
        ordered = column.dtype.is_numeric() or column.dtype.is_temporal()
        x = (column if ordered else column.cast(pl.String)).rank("dense").fill_null(0).to_numpy().astype(np.int64)
        x[x == 0] = -len(x)  # a gap is like other gaps only
        guess = np.concatenate([_look_up(x[asked], x[seen], y[seen], task, ordered) for asked, seen in turns])
        if np.mean(guess != y if task == "classification" else (guess - y) ** 2) < limit:
            found.append(column.name)
    return found


def _look_up(asked: np.ndarray, x: np.ndarray, y: np.ndarray, task: str, ordered: bool) -> np.ndarray:
    """The usual `y` at each asked value of `x`, or at the nearest one if `x` is ordered."""
    usual = pl.col("y").mode().min() if task == "classification" else pl.col("y").mean()
    seen = pl.DataFrame({"x": x, "y": y})
    values, answers = (column.to_numpy() for column in seen.group_by("x").agg(usual).sort("x"))
    nearest = np.searchsorted((values[1:] + values[:-1]) / 2, asked)
    return np.where(ordered | (values[nearest] == asked), answers[nearest], seen.select(usual).item())
