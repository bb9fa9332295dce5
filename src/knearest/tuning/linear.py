"""A ridge regression of the target, whose predictions guide the search and adjust a regression's neighbours."""

from typing import NamedTuple

import numpy as np

from knearest.compiled.stopping import checkpoint
from knearest.tables.embedding import Embedding, Term
from knearest.tuning.features import Features

PENALTIES = 10.0 ** np.arange(-7, 1.1, 0.5)  # per row


class Linear(NamedTuple):
    """Coordinates that mix the axes of `terms`, and their values (sites, outputs), up to a constant."""

    terms: list[Term]
    mixing: np.ndarray
    values: np.ndarray


def principal_axes(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The eigenvalues of `rows.T @ rows` that are not zero, largest first, and their vectors as columns."""
    wide = rows.shape[1] > len(rows)
    products = rows @ rows.T if wide else rows.T @ rows
    checkpoint()
    values, vectors = np.linalg.eigh(products)
    checkpoint()
    kept = np.flatnonzero(values > 1e-12 * max(values[-1], 1e-100))[::-1]
    values, vectors = values[kept], vectors[:, kept]
    return values, rows.T @ vectors / np.sqrt(values) if wide else vectors


def ridge(features: Features, bent: bool) -> Linear:
    """The penalty is the one with the least leave-one-out error, which has a closed form."""
    terms, basis = features.basis(bent)
    n_rows, weights = features.examples.n_rows, features.weights
    centre = weights @ basis / n_rows
    basis -= centre
    outputs = features.outputs - weights @ features.outputs / n_rows
    variances, axes = principal_axes(basis * np.sqrt(weights)[:, None])
    scores = basis @ axes
    moments = scores.T @ (outputs * weights[:, None])

    anchors = slice(features.n_anchors)
    shrinkage = 1 / (variances[:, None] + n_rows * PENALTIES)
    leverages = (np.square(scores[anchors]) @ shrinkage + 1 / n_rows) * weights[anchors, None]
    inflations = 1 / np.maximum(1 - leverages, 1e-9)

    def misses(choice: int) -> np.ndarray:
        return (outputs[anchors] - scores[anchors] @ (moments * shrinkage[:, [choice]])) * inflations[:, [choice]]

    best = min(range(len(PENALTIES)), key=lambda choice: weights[anchors] @ np.square(misses(choice)).sum(axis=1))
    mixing = axes @ (moments * shrinkage[:, [best]])
    values = Embedding.of(terms, mixing).dense(features.examples.matrix) - centre @ mixing
    return Linear(terms, mixing, np.vstack([values, outputs[anchors] - misses(best)]))


def leading_directions(linear: Linear, n_rows: int, most: int) -> Linear:
    """The same predictions along their principal axes, scaled to a mean variance of 1."""
    variances, axes = principal_axes(linear.values[:n_rows] - linear.values[:n_rows].mean(axis=0))
    kept = min(most, np.count_nonzero(variances > 1e-9 * n_rows))
    axes = axes[:, :kept] / np.sqrt(variances[:kept].mean() / n_rows if kept else 1.0)
    return Linear(linear.terms, linear.mixing @ axes, linear.values @ axes)
