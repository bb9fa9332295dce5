"""Prediction sets and intervals, by cross-conformal prediction.

Tuning has seen every training row, so their leave-one-out errors are too small. Here the whole tuning is run again
without each fold, and the errors on the fold say how far off a prediction for a new row may be.
"""

import math
from collections.abc import Iterator
from numbers import Real
from typing import Any, NamedTuple

import numpy as np

from knearest.model.ensemble import Ensemble, Verdict
from knearest.model.results import HeldOut
from knearest.model.training import Training
from knearest.tuning.examples import Examples, shuffled
from knearest.tuning.search import tune
from knearest.tuning.settings import Settings

FOLDS = 5
SMALL_TABLE = 500  # takes twice the folds: the loss of a fifth of so few rows would widen the intervals
ENOUGH_ROWS = 2500  # held out in all; they put a coverage of 90% within about one point


class Calibration(NamedTuple):
    """Predictions for some of the examples, each by a model that never saw it."""

    rows: np.ndarray  # int64 positions among the examples
    values: np.ndarray
    probabilities: np.ndarray  # (rows, classes)
    nonconformity: np.ndarray

    def threshold(self, examples: Examples, coverage: float) -> float:
        """The nonconformity that a new row stays within with probability `coverage`.

        Where rows are too few to tell, it is infinite for a classification, whose sets then hold every class.
        """
        order = np.argsort(self.nonconformity)
        masses = np.cumsum(examples.weights[self.rows[order]])
        # The new row counts as one more of average weight.
        place = np.searchsorted(masses, coverage * masses[-1] * (1 + 1 / len(masses)) * (1 - 1e-12))
        if place < len(order):
            return float(self.nonconformity[order[place]])
        if examples.n_classes:
            return np.inf
        raise ValueError(
            f"{len(order):,} held-out rows are too few for intervals with a coverage of {coverage}; "
            f"ask for {math.floor(1e4 * len(order) / (len(order) + 1)) / 1e4} at most, or fit on more rows."
        )


def check_coverage(coverage: Any) -> float:
    if not (isinstance(coverage, Real) and 0 < float(coverage) < 1):
        raise ValueError(f"coverage is {coverage!r}; give a number between 0 and 1, such as 0.9.")
    return float(coverage)


def calibrate(examples: Examples, settings: Settings, threads: int) -> Calibration:
    parts = []
    for fold in _folds(examples.n_rows):
        rest = examples.take(np.delete(np.arange(examples.n_rows), fold))
        ensemble = Ensemble(tune(rest, settings, threads), rest, threads)
        for chunk, verdict in ensemble.verdicts(examples.matrix[fold], threads):
            truths = examples.targets[fold[chunk]]
            if examples.n_classes:
                probabilities = ensemble.probabilities(verdict)
                nonconformity = 1 - probabilities[np.arange(len(truths)), truths]
            else:
                probabilities = verdict.votes
                nonconformity = np.abs(verdict.values - truths) / _difficulty(ensemble, verdict)
            parts.append((fold[chunk], verdict.values.astype(examples.targets.dtype), probabilities, nonconformity))
    return Calibration(*map(np.concatenate, zip(*parts, strict=True)))


def held_out(training: Training, calibration: Calibration) -> HeldOut:
    """The calibration's predictions in the user's terms and order, with their accuracy or RMSE."""
    examples, order = training.examples, np.argsort(training.rows[calibration.rows])
    truths, weights = examples.targets[calibration.rows], examples.weights[calibration.rows]
    if examples.n_classes:
        score = float(np.average(calibration.values == truths, weights=weights))
    else:
        score = math.sqrt(np.average(np.square(calibration.values - truths), weights=weights))
    return HeldOut(
        training.rows[calibration.rows[order]],
        training.spell(truths[order]),
        training.spell(calibration.values[order]),
        training.by_label(calibration.probabilities[order]) if examples.n_classes else None,
        score,
    )


def prediction_sets(probabilities: np.ndarray, threshold: float) -> np.ndarray:
    """Every class that is likely enough, and always the likeliest."""
    return (1 - probabilities <= threshold) | (probabilities == probabilities.max(axis=1, keepdims=True))


def intervals(ensemble: Ensemble, verdict: Verdict, threshold: float) -> np.ndarray:
    """A target that is never negative in training is taken for an amount, whose intervals stop at 0."""
    bounds = verdict.values[:, None] + np.outer(threshold * _difficulty(ensemble, verdict), (-1, 1))
    return np.maximum(bounds, 0) if ensemble.bounds[0] >= 0 else bounds


def _folds(n_rows: int) -> Iterator[np.ndarray]:
    """The rows to hold out in turn, until there are enough."""
    held = 0
    for fold in np.array_split(shuffled(n_rows, seed=1), min(FOLDS * 2 if n_rows < SMALL_TABLE else FOLDS, n_rows)):
        if held < ENOUGH_ROWS:
            yield fold[:ENOUGH_ROWS]
        held += len(fold)


def _difficulty(ensemble: Ensemble, verdict: Verdict) -> np.ndarray:
    """Intervals widen where the neighbours disagree. Their spread is noisy, so it is mixed with the typical error."""
    return verdict.spreads + ensemble.recipe.typical_error / 2
