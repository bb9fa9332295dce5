"""Seeded data of the kinds that break bounds."""

import numpy as np


def _clusters(rng, shape):
    return rng.normal(size=(20, shape[1]))[rng.integers(20, size=shape[0])] * 1e5 + rng.normal(size=shape) * 1e-2


def _outliers(rng, shape):
    return rng.normal(size=shape) * np.where(rng.random((shape[0], 1)) < 0.01, 1e12, 1)


def _low_rank(rng, shape):
    return rng.normal(size=(shape[0], 4)) @ rng.normal(size=(4, shape[1])) + rng.normal(size=shape) * 0.05


SHAPES = {
    "normal": lambda rng, shape: rng.normal(size=shape),
    "clusters": _clusters,
    "outliers": _outliers,
    "low rank": _low_rank,
    "heavy tails": lambda rng, shape: rng.lognormal(sigma=3, size=shape),
    "unscaled": lambda rng, shape: rng.normal(size=shape) * 10.0 ** rng.integers(-6, 7, size=shape[1]),
    "offset": lambda rng, shape: 1.7e9 + rng.normal(size=shape) * 300,
    "grid": lambda rng, shape: rng.integers(0, 3, size=shape).astype(float),
    "signs": lambda rng, shape: rng.choice([-1.0, 1.0], size=shape),  # every code at its extreme
    "twins": lambda rng, shape: rng.integers(0, 4, size=(40, shape[1]))[rng.integers(40, size=shape[0])].astype(float),
    "mostly zero": lambda rng, shape: rng.normal(size=shape) * (rng.random(shape) < 0.05),
    "sorted": lambda rng, shape: np.sort(rng.normal(size=shape), axis=0),
}


def problem(shape, rows, columns, dtype=np.float64, queries=30, seed=0):
    """Rows, and queries that include some of the rows and some far from all."""
    values = SHAPES[shape](np.random.default_rng([seed, rows, columns]), (rows + queries, columns))
    values = values[np.random.default_rng(seed).permutation(len(values))] if shape != "sorted" else values
    X, Q = values[:rows], values[rows:].copy()
    Q[:3] = X[np.arange(3) % rows]
    Q[3:5] = Q[3:5] * 1000 + 1000
    return X.astype(dtype), Q.astype(dtype)
