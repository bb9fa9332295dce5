"""Filling gaps from the nearest rows."""

from collections.abc import Callable
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import impute
from sklearn.base import OneToOneFeatureMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from knearest.estimators.inputs import check_settings, ordinary_rows
from knearest.estimators.supervised import ANY_VOTE
from knearest.search.index import Index
from knearest.voting.gaps import Donors
from knearest.voting.poll import Rule

FLOATS = (np.float64, np.float32)


def _gapped_distance(metric: Callable[..., float], marker: float, *rows: np.ndarray) -> float:
    """A user's metric as scikit-learn calls it: the gaps hold the user's marker, and NaN means no shared column."""
    distance = metric(*(np.where(np.isnan(row), marker, row) for row in rows), missing_values=marker)
    return np.inf if np.isnan(distance) else distance


class KNNImputer(impute.KNNImputer):
    """Fills each gap with the mean of the k nearest rows that have its column, or else with the column's mean.

    Takes the arguments of scikit-learn's class. Rows tied at the k-th distance share the remaining places.

    >>> KNNImputer(n_neighbors=2).fit_transform([[1, 10], [2, 20], [9, 90], [1.4, np.nan]])[3].tolist()
    [1.4, 15.0]
    """

    _parameter_constraints: ClassVar = {**impute.KNNImputer._parameter_constraints, "weights": ANY_VOTE["weights"]}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index a copy of X (rows, columns), whose gaps hold `missing_values`. y is ignored."""
        check_settings(self)
        X, gaps = self._read(X, reset=True)
        metric = partial(_gapped_distance, self.metric, self._marker) if callable(self.metric) else self.metric
        self._donors = Donors(Index(np.where(gaps, np.nan, X), metric))
        self._kept, self.indicator_ = self._donors.present_parts > 0, None
        if self.add_indicator:
            indicator = impute.MissingIndicator(missing_values=self._marker, error_on_new=False)
            self.indicator_ = indicator.set_output(transform="default").fit(X)
        return self

    def transform(self, X: Any) -> np.ndarray:
        """X (rows, columns) with its gaps filled.

        Columns that were empty at fit are dropped, or set to 0 under `keep_empty_features`.
        """
        if not hasattr(self, "indicator_"):
            check_is_fitted(self, "indicator_")
        X, gaps = self._read(X, reset=False)
        flags = None if self.indicator_ is None else self.indicator_.transform(X)
        wanted = gaps & self._kept
        if len(rows := wanted.any(axis=1).nonzero()[0]):
            queries = np.where(gaps.take(rows, axis=0), np.nan, X.take(rows, axis=0))
            X[wanted] = self._donors.means(queries, wanted.take(rows, axis=0), Rule(self.n_neighbors, self.weights))
        if self.keep_empty_features:
            X[:, ~self._kept] = 0
        elif not self._kept.all():
            X = X[:, self._kept]
        return X if flags is None else np.hstack((X, flags))

    def get_feature_names_out(self, input_features: Any = None) -> np.ndarray:
        """The names of `transform`'s columns."""
        names = OneToOneFeatureMixin.get_feature_names_out(self, input_features)
        kept = names if self.keep_empty_features else names[self._kept]
        return kept if self.indicator_ is None else np.concatenate((kept, self.indicator_.get_feature_names_out(names)))

    @property
    def _marker(self) -> Any:
        """What a gap holds once X is floats: None and pandas' NA have become NaN."""
        return self.missing_values if isinstance(self.missing_values, int | float | np.number) else np.nan

    def _read(self, X: Any, reset: bool) -> tuple[np.ndarray, np.ndarray]:
        """X as floats, which `transform` may write to, and where its gaps are."""
        is_number = self._marker == self._marker
        rows = ordinary_rows(self, X, reset) if reset or self.copy else None
        if (
            not isinstance(rows, np.ndarray)
            or rows.dtype not in FLOATS
            or np.count_nonzero(~np.isfinite(rows) if is_number else np.isinf(rows))
        ):
            options = {} if reset else {"copy": self.copy, "force_writeable": True}
            finite = True if is_number else "allow-nan"
            rows = validate_data(self, X, reset=reset, dtype=FLOATS, ensure_all_finite=finite, **options)
        elif not reset:
            rows = np.array(rows)
        return rows, np.equal(rows, self._marker) if is_number else np.isnan(rows)
