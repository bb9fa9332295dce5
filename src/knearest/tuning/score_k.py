"""`score_k`: the leave-one-out score of every k and weighting, from one search."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np

from knearest.search.index import Index
from knearest.search.inputs import check_k
from knearest.tables.targets import infer_task, read_target
from knearest.tuning.scores import KScores, leave_one_out
from knearest.tuning.settings import SCORINGS, one_of
from knearest.voting.classes import TIE_BREAKS, ClassTally
from knearest.voting.masses import checked_sample_weight, class_scales
from knearest.voting.means import MeanTally
from knearest.voting.poll import Poll
from knearest.voting.weightings import WEIGHTINGS

USUAL_KS = range(1, 51)


def score_k(
    X: Any,
    y: Any,
    k: int | Iterable[int] | None = None,
    weights: Any = ("uniform", "distance"),
    *,
    scoring: str = "auto",
    metric: str | Callable[..., float] = "euclidean",
    p: float | None = None,
    metric_params: dict[str, Any] | None = None,
    sample_weight: Any = None,
    class_weight: Any = None,
    tie_break: str = "first",
    n_jobs: int | None = None,
) -> KScores:
    """Predict each row from all the others, as `KNeighborsClassifier` or `KNeighborsRegressor` would, and score that.

    Args:
        X: (rows, columns) numbers, as `Index` takes them with `metric`, `p` and `metric_params`. They are not scaled.
        y: (rows,) labels or values.
        k: the numbers of neighbours to try; by default 1 to 50, or as many as there are.
        weights: a weighting's name or a function of distances, or several.
        scoring: "accuracy", "balanced_accuracy", "log_loss" or "brier" take `y` for classes; "rmse" or "mae", for
            values. By default accuracy, or RMSE if `y` has fractions or many distinct numbers.
        sample_weight: (rows,) weights of the votes and of the score. A row is left out with all its weight.

    Returns:
        `KScores`, with `scores` (weights, k), `best_k`, `best_weights` and `best_score`.

    >>> score_k([[0], [1], [2], [8], [9]], ["a", "a", "a", "b", "b"], k=[1, 3], weights="uniform").scores
    array([[1. , 0.6]])
    """
    index = Index(X, metric, p=p, metric_params=metric_params, n_jobs=n_jobs)
    scoring = one_of("scoring", scoring, ("auto", *SCORINGS["classification"], *SCORINGS["regression"]))
    if scoring == "auto":
        scoring = "accuracy" if infer_task(y) == "classification" else "rmse"
    target = read_target(y, "regression" if scoring in SCORINGS["regression"] else "classification", len(index))
    weightings = [weights] if isinstance(weights, str) or callable(weights) else list(weights)
    weightings = [each if callable(each) else one_of("weights", each, WEIGHTINGS) for each in weightings]
    if k is None:
        k = USUAL_KS[: max(1, len(index) - 1)]
    ks = np.array([check_k(each) for each in (k if isinstance(k, Iterable) else [k])], np.int64)
    if not len(ks) or not weightings:
        raise ValueError("k or weights is empty; give at least one of each.")

    masses = checked_sample_weight(sample_weight, len(index))
    others = len(index) - 1 if masses is None else masses.sum() - masses.max()
    if ks.max() > others:
        raise ValueError(f"k goes up to {ks.max()}, but a row may have only {others:g} others; lower k.")
    poll = Poll(index, masses)
    if target.classes is None:
        if class_weight is not None:
            raise ValueError(f"class_weight is for classes, but scoring is {scoring!r}; drop it, or score classes.")
        return leave_one_out(poll, MeanTally(poll, target.values), ks, weightings, scoring, "first")
    scales = class_scales(class_weight, target.classes, np.bincount(target.values, masses))
    tally = ClassTally(poll, target.values, len(target.classes), scales)
    return leave_one_out(poll, tally, ks, weightings, scoring, one_of("tie_break", tie_break, TIE_BREAKS))
