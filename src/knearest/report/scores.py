"""Scores of predictions for unseen rows, each with its uncertainty and a trivial baseline."""

import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
import polars as pl
from scipy.special import ndtri, stdtrit


@dataclass(frozen=True)
class ClassScores:
    """`confusion[i, j]` counts the rows of class i that were predicted as class j. Ratios of no rows are NaN."""

    accuracy: float
    accuracy_interval: tuple[float, float]
    balanced_accuracy: float
    baseline_accuracy: float
    classes: list[str]
    confusion: np.ndarray
    precision: np.ndarray
    recall: np.ndarray


@dataclass(frozen=True)
class NumberScores:
    mse: float
    rmse: float
    rmse_interval: tuple[float, float]
    mae: float
    r2: float
    baseline_mse: float
    baseline_rmse: float
    baseline_mae: float
    baseline_r2: float


def in_natural_order(labels: Any) -> list[str]:
    """The distinct labels as text, with 2 before 10."""

    def key(label: str) -> list[Any]:
        return [
            int(part) if place % 2 else part for place, part in enumerate(re.split(r"(\d{1,30})", label.casefold()))
        ]

    return sorted(sorted(set(map(str, labels))), key=key)


def confusion_matrix(true: Any, predicted: Any) -> tuple[list[str], np.ndarray]:
    """The classes, and the counts by true class (rows) and predicted class (columns)."""
    given, guessed = ([str(label) for label in np.asarray(labels).tolist()] for labels in (true, predicted))
    classes = in_natural_order({*given, *guessed})
    counts = np.zeros((len(classes), len(classes)), np.int64)
    codes = (pl.Series(labels, dtype=pl.Enum(classes)).to_physical().to_numpy() for labels in (given, guessed))
    np.add.at(counts, tuple(codes), 1)
    return classes, counts


def trivial_guess(targets: np.ndarray, task: str) -> Any:
    """What to predict without looking at a row: the commonest class, or the mean."""
    return pl.Series(targets.tolist()).mode().min() if task == "classification" else targets.mean()


def score(
    task: str, true: np.ndarray, predicted: np.ndarray, baseline: Any, groups: np.ndarray | None = None
) -> ClassScores | NumberScores:
    """Scores `predicted` and `baseline` (one value, or one a row). Rows that share a group are not independent."""
    if task == "classification":
        return _class_scores(true, predicted, baseline, groups)
    errors, trivial = predicted - true, baseline - true
    mse, trivial_mse, variance = float(np.mean(errors**2)), float(np.mean(trivial**2)), float(np.var(true)) or math.nan
    # On a log scale, because a mean of squares is skewed and cannot be negative.
    factor = math.exp(_reach(groups) * math.sqrt(_variance_of_mean(errors**2 / mse, groups)) / 2) if mse else 1
    rmse = math.sqrt(mse)
    return NumberScores(
        mse=mse,
        rmse=rmse,
        rmse_interval=(rmse / factor, rmse * factor),
        mae=float(np.mean(np.abs(errors))),
        r2=1 - mse / variance,
        baseline_mse=trivial_mse,
        baseline_rmse=math.sqrt(trivial_mse),
        baseline_mae=float(np.mean(np.abs(trivial))),
        baseline_r2=1 - trivial_mse / variance,
    )


def _class_scores(true: np.ndarray, predicted: np.ndarray, baseline: Any, groups: np.ndarray | None) -> ClassScores:
    classes, confusion = confusion_matrix(true, predicted)
    right = np.asarray(true == predicted, float)
    accuracy, variance = float(right.mean()), _variance_of_mean(right, groups)
    # Wilson's interval, on the number of independent rows that would give this variance.
    n: float = len(right) if groups is None else len(np.unique(groups))
    if groups is not None and variance > 0:
        n = min(len(right), accuracy * (1 - accuracy) / variance)
    z = _reach(groups)
    centre = (accuracy * n + z**2 / 2) / (n + z**2)
    reach = z * math.sqrt(accuracy * (1 - accuracy) * n + z**2 / 4) / (n + z**2)
    with np.errstate(invalid="ignore"):
        precision, recall = (confusion.diagonal() / confusion.sum(axis) for axis in (0, 1))
    return ClassScores(
        accuracy=accuracy,
        accuracy_interval=(max(0, round(centre - reach, 12)), min(1, round(centre + reach, 12))),
        balanced_accuracy=float(np.nanmean(recall)),
        baseline_accuracy=float(np.mean(true == baseline)),
        classes=classes,
        confusion=confusion,
        precision=precision,
        recall=recall,
    )


def _reach(groups: np.ndarray | None) -> float:
    """How many standard errors make a 95% interval. There may be few groups, so they get Student's t."""
    return float(ndtri(0.975) if groups is None else stdtrit(len(np.unique(groups)) - 1, 0.975))


def _variance_of_mean(losses: np.ndarray, groups: np.ndarray | None) -> float:
    sums = losses - losses.mean()
    if groups is not None:
        sums = np.bincount(groups, sums)[np.unique(groups)]
    return float(np.sum(sums**2)) * len(sums) / (len(sums) - 1) / len(losses) ** 2 if len(sums) > 1 else math.nan
