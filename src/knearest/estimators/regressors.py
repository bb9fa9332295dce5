"""Regressors by the mean of the k nearest rows, or of all rows within a radius."""

import math
import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils.metaestimators import available_if

from knearest.compiled.memory import top_of
from knearest.estimators.searching import can_add_rows, takes_device
from knearest.estimators.supervised import ANY_VOTE, NearestVoting, RadiusVoting, Supervised
from knearest.estimators.targets import checked_values
from knearest.voting.means import MeanTally
from knearest.voting.poll import Poll


class Regressing(Supervised):
    @available_if(can_add_rows)
    def partial_fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Add rows, with the same result as one `fit` on all rows so far. A call that fails changes nothing."""
        return self._learn(X, y, sample_weight, more=self.__sklearn_is_fitted__())

    def predict(self, X: Any) -> np.ndarray:
        """Means (queries,) or (queries, outputs), in float64. With X=None, each training row's from the other rows."""
        queries = self._queries(X)
        means = np.empty((self._count(queries), self._tally.values.shape[1]))
        self._vote(queries, lambda ballots: self._tally.means(ballots, means))
        if math.isnan(top_of(means)):
            self._nobody_voted(np.isnan(means[:, 0]))
        return means if self._outputs_2d else means.ravel()

    def _read_targets(self, y: Any, n_rows: int, weights: np.ndarray | None, more: bool) -> np.ndarray:
        values = checked_values(y, n_rows)
        if not more:
            return values
        known, new = self._tally.values, values.reshape(n_rows, -1)
        if new.shape[1] != known.shape[1]:
            raise ValueError(f"y has {new.shape[1]} outputs, but had {known.shape[1]} before; give the same ones.")
        values = np.concatenate((known, new))
        return values if self._outputs_2d else values.ravel()

    def _keep_targets(self, poll: Poll, values: np.ndarray) -> None:
        self._tally = MeanTally(poll, values)
        self._outputs_2d = values.ndim == 2


@takes_device
class KNeighborsRegressor(Regressing, NearestVoting, neighbors.KNeighborsRegressor):
    """Predicts the mean of the k nearest rows. Rows tied at the k-th distance share the remaining places.

    Takes the arguments of scikit-learn's class, with the same defaults. `weights` also takes "inverse-square" and the
    other names in docs/answers.md, and `n_jobs=None` uses every core that the process may use.
    `device="cuda"` searches on a GPU (docs/gpu.md).

    >>> KNeighborsRegressor(2).fit([[1]] * 5, [0, 0, 10, 10, 10]).predict([[1]]).tolist()
    [6.0]
    """

    _parameter_constraints: ClassVar = {**neighbors.KNeighborsRegressor._parameter_constraints, **ANY_VOTE}


@takes_device
class RadiusNeighborsRegressor(Regressing, RadiusVoting, neighbors.RadiusNeighborsRegressor):
    """Predicts the mean of all rows within `radius`, or NaN with a warning where there is none.

    Takes the arguments of scikit-learn's class, with the same defaults, and `device` (docs/gpu.md).

    >>> RadiusNeighborsRegressor(1.0).fit([[0], [1], [5]], [2, 4, 9]).predict([[0.5]]).tolist()
    [3.0]
    """

    _parameter_constraints: ClassVar = {**neighbors.RadiusNeighborsRegressor._parameter_constraints, **ANY_VOTE}

    def _nobody_voted(self, silent: np.ndarray) -> None:
        warnings.warn(
            "One or more samples have no neighbors within specified radius; predicting NaN. "
            f"The first is row {np.flatnonzero(silent)[0]}.",
            stacklevel=3,
        )
