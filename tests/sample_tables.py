"""Generated tables with a known rule, for the tests of the table model."""

import numpy as np
import polars as pl

from knearest.model.table_model import TableModel
from knearest.tuning.settings import Settings

TASKS = ("classification", "regression")
TEXTBOOK = {"metric": "euclidean", "weights": "uniform", "scale": "none"}


def mixed_table(n_rows, seed=0, task="classification", noise=0.3):
    """Every kind of column, with gaps. Only `size` and `colour` bear on the target."""
    rng = np.random.default_rng(seed)
    size, colour = rng.normal(40, 5, n_rows), rng.integers(0, 3, n_rows)
    table = pl.DataFrame(
        {
            "size": size,
            "colour": np.array(["red", "green", "blue"])[colour],
            "noise": pl.Series(np.where(rng.random(n_rows) < 0.1, np.nan, rng.lognormal(8, 1, n_rows))).fill_nan(None),
            "member": rng.random(n_rows) < 0.5,
            "grade": pl.Series(rng.choice(["low", "mid", "high"], n_rows), dtype=pl.Enum(["low", "mid", "high"])),
            "joined": np.datetime64("2020-01-01") + rng.integers(0, 900, n_rows),
        }
    )
    signal = (size - 40) / 5 + np.array([-1.0, 1.0, 0.0])[colour] + noise * rng.normal(size=n_rows)
    return table, signal if task == "regression" else np.array(["lo", "mid", "hi"])[np.digitize(signal, [-0.6, 0.6])]


def fit(table, target, task="classification", sample_weight=None, n_jobs=None, **settings):
    return TableModel.fit(table, target, task, Settings(**settings), sample_weight, n_jobs)


def outputs(model, table):
    """The probabilities, or the values of a regression."""
    predictions = model.predict(table, probabilities=True)
    return predictions.values if model.classes is None else predictions.probabilities
