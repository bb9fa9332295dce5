"""Checks rows and settings: quickly when they are ordinary, and in scikit-learn's words when they are not."""

from functools import cache, lru_cache
from typing import Any

import numpy as np
from scipy.sparse import csr_array, csr_matrix, issparse
from sklearn import get_config
from sklearn.utils._param_validation import validate_parameter_constraints
from sklearn.utils.validation import assert_all_finite, check_non_negative, validate_data

from knearest.metrics.catalog import WITH_GAPS

GRAPH_FORMATS = ("csr", "csc", "coo", "lil")
SMALL_FRAME = 2**16  # cells; asking pandas whether such a frame is sparse takes longer than making it dense
PLAIN_TYPES = {str, int, float, bool, type(None)}


def check_settings(estimator: Any) -> None:
    """Check the constructor's arguments. That is a third of a small fit, so plain ones that pass are remembered."""
    if get_config()["skip_parameter_validation"]:
        return
    cls: Any = type(estimator)
    values = [getattr(estimator, name) for name in _setting_names(cls)]
    check = _check_settings if PLAIN_TYPES.issuperset(map(type, values)) else _check_settings.__wrapped__
    check(cls, *values)


@cache
def _setting_names(cls: Any) -> list[str]:
    return cls._get_param_names()


@lru_cache(maxsize=1024, typed=True)
def _check_settings(cls: Any, *values: Any) -> None:
    settings = dict(zip(_setting_names(cls), values, strict=True))
    validate_parameter_constraints(cls._parameter_constraints, settings, cls.__name__)


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Any:
    """X as a 2-D array of numbers or a CSR matrix. `Index` checks the values.

    With `reset`, records the number and names of the columns on the estimator; without, compares them.
    """
    if (rows := ordinary_rows(estimator, X, reset)) is not None:
        return rows
    if issparse(X) and estimator.metric == "precomputed" and X.format not in GRAPH_FORMATS:
        raise TypeError(
            f"The sparse format {X.format!r} is not supported due to its handling of explicit zeros; build the "
            f"graph as one of {', '.join(GRAPH_FORMATS)}."
        )
    finite = "allow-nan" if _allows_gaps(estimator.metric) else True
    return validate_data(estimator, X, reset=reset, accept_sparse="csr", ensure_all_finite=finite)


def ordinary_rows(estimator: Any, X: Any, reset: bool) -> Any:
    """As `checked_rows`, or None if X needs scikit-learn to convert it, to refuse it or to warn of its columns."""
    rows, names = (X, None) if type(X) is np.ndarray else _rows_and_names(X, estimator.metric)
    if rows is None or rows.ndim != 2 or 0 in rows.shape or rows.dtype.kind not in "fiub":
        return None
    if not reset:
        known = getattr(estimator, "feature_names_in_", None)
        same_names = names == (None if known is None else known.tolist())
        return rows if same_names and rows.shape[1] == estimator.n_features_in_ else None
    estimator.n_features_in_ = rows.shape[1]
    if names is not None:
        estimator.feature_names_in_ = np.array(names, object)
    elif hasattr(estimator, "feature_names_in_"):
        del estimator.feature_names_in_
    return rows


def _rows_and_names(X: Any, metric: Any) -> tuple[Any, list[str] | None]:
    if type(X) in (np.memmap, csr_array, csr_matrix):  # `Index` leaves a read-only map on disk
        return X, None
    if type(X) is list:
        try:
            return np.asarray(X), None
        except (TypeError, ValueError):
            return None, None
    if not hasattr(X, "to_numpy") or (columns := getattr(X, "columns", None)) is None:
        return None, None
    if type(columns) is list:  # Polars: its names are distinct texts, and no column is sparse
        return X.to_numpy(), columns
    names = np.asarray(columns).tolist()
    kinds = set(map(type, names))
    # In a sparse graph, a missing entry is not a distance of 0.
    may_be_dense = len(X) * len(names) <= SMALL_FRAME and metric != "precomputed"
    if kinds not in ({str}, {int}) or len(set(names)) < len(names) or (not may_be_dense and hasattr(X, "sparse")):
        return None, None
    return X.to_numpy(), names if str in kinds else None


def _allows_gaps(metric: Any) -> bool:
    return callable(metric) or metric in WITH_GAPS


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
