"""Checks rows: quickly when they are ordinary, and in scikit-learn's words when they are not."""

from typing import Any

import numpy as np
from scipy.sparse import issparse
from sklearn.utils.validation import assert_all_finite, check_non_negative, validate_data

from knearest.metrics.catalog import WITH_GAPS

GRAPH_FORMATS = ("csr", "csc", "coo", "lil")
SMALL_FRAME = 1000  # cells; asking pandas whether such a frame is sparse takes longer than searching it


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a 2-D array of numbers or a CSR matrix. `Index` checks the values.

    With `reset`, records the number and names of the columns on the estimator; without, compares them.
    """
    rows = _ordinary_rows(X)
    if rows is None or not (reset or rows.shape[1] == estimator.n_features_in_):
        if issparse(X) and estimator.metric == "precomputed" and X.format not in GRAPH_FORMATS:
            raise TypeError(
                f"The sparse format {X.format!r} is not supported due to its handling of explicit zeros; build the "
                f"graph as one of {', '.join(GRAPH_FORMATS)}."
            )
        finite = "allow-nan" if _allows_gaps(estimator.metric) else True
        return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)
    fitted_names = vars(estimator).get("feature_names_in_")
    if hasattr(X, "columns"):
        same_names = fitted_names is not None and np.array_equal(X.columns, fitted_names)
    else:
        same_names = fitted_names is None
    if not same_names:
        validate_data(estimator, X, reset=reset, skip_check_array=True)
    elif reset:
        estimator.n_features_in_ = rows.shape[1]
    return rows


def _allows_gaps(metric: Any) -> bool:
    return callable(metric) or metric in WITH_GAPS


def _ordinary_rows(X: Any) -> np.ndarray | None:
    if type(X) is list:
        try:
            X = np.asarray(X)
        except (TypeError, ValueError):
            return None
    elif type(X) not in (np.ndarray, np.memmap):  # `Index` leaves a read-only map on disk
        is_frame = hasattr(X, "columns") and hasattr(X, "to_numpy")
        if not is_frame or (X.shape[0] * X.shape[1] > SMALL_FRAME and hasattr(X, "sparse")):
            return None
        X = X.to_numpy()
    return X if X.ndim == 2 and X.size and X.dtype.kind in "fiub" else None


def reworded(error: ValueError, rows: Any, metric: Any) -> ValueError:
    """An error from `Index`, led by scikit-learn's sentence for the same fault, which callers' code may match."""
    try:
        if rows is not None:
            assert_all_finite(rows, allow_nan=_allows_gaps(metric), input_name="X")
            if metric == "precomputed":
                check_non_negative(rows, "precomputed distance matrix")
    except ValueError as familiar:
        return ValueError(f"{familiar} {error}")
    return error
