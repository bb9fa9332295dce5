"""The local outlier factor."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from knearest.compiled.memory import top_of
from knearest.estimators.searching import ANY_METRIC, NearestSearching, takes_device
from knearest.voting.density import Density
from knearest.voting.poll import Poll

AUTO_OFFSET = -1.5  # scikit-learn's threshold for contamination="auto"
DUPLICATES_FACTOR = 1e7  # a factor this high comes from a neighbour with k copies, whose density is all but infinite


def _scores_new_rows(estimator: "LocalOutlierFactor") -> bool:
    if not estimator.novelty:
        raise AttributeError(
            "score_samples is not available when novelty=False. Set novelty=True to score new rows; the training "
            "rows' scores are in negative_outlier_factor_."
        )
    return True


@takes_device
class LocalOutlierFactor(NearestSearching, neighbors.LocalOutlierFactor):
    """Finds rows that lie in sparser surroundings than their neighbours do.

    Takes the arguments of scikit-learn's class, and `device` (docs/gpu.md). Rows tied at the k-th distance share the
    remaining places.

    >>> LocalOutlierFactor(2).fit_predict([[0.0], [0.2], [0.5], [9.0]]).tolist()
    [1, 1, 1, -1]
    """

    _parameter_constraints: ClassVar = {**neighbors.LocalOutlierFactor._parameter_constraints, **ANY_METRIC}

    def fit(self, X: Any, y: Any = None) -> Self:
        """Score the rows of X (rows, columns) into `negative_outlier_factor_`, (rows,). y is ignored."""
        rows = self._training_rows(X)
        self._adopt(self._new_index(rows, X))
        try:
            self._score_training_rows(rows.dtype)
        except BaseException:
            del self._index
            raise
        return self

    def _score_training_rows(self, dtype: np.dtype) -> None:
        if self.n_neighbors > self.n_samples_fit_:
            warnings.warn(
                f"n_neighbors is {self.n_neighbors}, but there are {self.n_samples_fit_} rows, so "
                "n_neighbors will be set to (n_samples - 1).",
                stacklevel=3,
            )
        self.n_neighbors_ = self._checked_k(max(1, min(self.n_neighbors, self.n_samples_fit_ - 1)), None)
        self._require_rows(self.n_neighbors_, None)
        self._density = Density(Poll(self._index), self.n_neighbors_)
        self.negative_outlier_factor_ = scores = _as_scores(self._density.factors, dtype)
        self.offset_ = AUTO_OFFSET if self.contamination == "auto" else np.percentile(scores, 100 * self.contamination)
        if not self.novelty and top_of(self._density.factors) > DUPLICATES_FACTOR:
            warnings.warn(
                "Duplicate values are leading to incorrect results. "
                "Increase the number of neighbors for more accurate results.",
                stacklevel=3,
            )

    @available_if(_scores_new_rows)
    def score_samples(self, X: Any) -> np.ndarray:
        """Minus the outlier factor of new rows, (queries,). Lower is more abnormal."""
        queries = self._queries(X)
        if queries is None:
            return self.negative_outlier_factor_.copy()
        self._checked_k(self.n_neighbors_, queries)
        return _as_scores(self._call(self._density.factors_of, queries), queries.dtype)


def _as_scores(factors: np.ndarray, dtype: np.dtype) -> np.ndarray:
    if math.isnan(top_of(factors)):
        raise ValueError(
            f"Row {np.flatnonzero(np.isnan(factors))[0]} is at a finite distance from no other row, so it has no "
            "outlier factor; drop it, or fill its gaps."
        )
    return np.negative(factors, dtype=np.float32 if dtype == np.float32 else np.float64)
