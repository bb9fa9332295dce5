"""`AutoKNNClassifier` and `AutoKNNRegressor`: scikit-learn's interface to `TableModel`."""

import warnings
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin, RegressorMixin
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.validation import check_is_fitted

from knearest.model.results import Decision, Explanation, HeldOut, Predictions
from knearest.model.table_model import TableModel
from knearest.model.uncertainty import check_coverage
from knearest.storage.container import FilePath
from knearest.tables.fields import TableWarning
from knearest.tuning.scores import KScores
from knearest.tuning.settings import Settings

SHOWN_WARNINGS = 5


class _AutoKNN(BaseEstimator):
    _task: ClassVar[str]
    n_jobs: int | None

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Tune on `X`, a pandas or Polars table or an array (rows, columns), and `y` (rows,).

        A `sample_weight` of 2 equals two copies of its row. A `TableWarning` names any column that is left out.
        """
        if len(getattr(y, "shape", ())) == 2 and y.shape[1] == 1:
            message = "A column-vector y was passed when a 1d array was expected. Pass y.ravel()."
            warnings.warn(message, DataConversionWarning, stacklevel=2)
        settings = Settings(**{name: value for name, value in self.get_params().items() if name in Settings._fields})
        self._adopt(TableModel.fit(X, y, self._task, settings, sample_weight, self.n_jobs))
        if left_out := [f"{info.name!r} ({info.reason})" for info in self.model_.columns if not info.used]:
            warnings.warn(f"Columns left out: {_listed(left_out, ', ')}.", TableWarning, stacklevel=2)
        return self

    @classmethod
    def from_model(cls, model: TableModel) -> Self:
        """A fitted estimator around `model`."""
        accepted = cls().get_params()
        estimator = cls(**{name: value for name, value in model.settings._asdict().items() if name in accepted})
        estimator._adopt(model)
        return estimator

    def predict(self, X: Any) -> np.ndarray:
        """(queries,) labels or values. A `TableWarning` names the cells with unseen categories or far-off values."""
        return self._predict(X).values

    def is_far(self, X: Any) -> np.ndarray:
        """(queries,) booleans: true where a row is unlike every training row, so that its prediction is a guess."""
        return self._fitted().predict(X).far

    def explain(self, X: Any) -> list[Explanation]:
        """For each row of `X`, its neighbours as the original rows, with their distances and shares of the vote."""
        return self._fitted().explain(X)

    def suspect_labels(self, count: int | None = None) -> np.ndarray:
        """The numbers of the training rows that their neighbours contradict, the most suspect first.

        With `count`, that many rows, contradicted or not. `model_.suspect_labels()` also says what was expected.
        """
        return self._fitted().suspect_labels(count).rows

    def held_out(self) -> HeldOut:
        """Predictions for training rows by refits that never saw them, and their accuracy or RMSE."""
        return self._fitted().held_out()

    def decisions(self) -> list[Decision]:
        """What was decided, and why."""
        return self._fitted().decisions()

    def save(self, path: FilePath) -> None:
        """Write one file, which contains the training rows. `knearest.load` opens it."""
        self._fitted().save(path)

    @property
    def column_weights_(self) -> dict[str, float]:
        """Each used column's share of the distance between two random training rows."""
        return self._fitted().column_weights

    @property
    def feature_importances_(self) -> np.ndarray:
        """`column_weights_` as a (columns,) array, with 0 for a column that is left out."""
        return np.array([self.column_weights_.get(info.name, 0.0) for info in self.model_.columns])

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = tags.input_tags.string = tags.input_tags.categorical = True
        return tags

    def _adopt(self, model: TableModel) -> None:
        self.model_ = model
        self.n_features_in_ = len(model.columns)
        if model.training.schema.table.named:
            self.feature_names_in_ = np.array([info.name for info in model.columns], object)
        elif hasattr(self, "feature_names_in_"):
            del self.feature_names_in_
        if model.classes is not None:
            self.classes_ = model.classes
        self.column_kinds_ = {info.name: info.kind for info in model.columns}
        self.n_neighbors_, self.weights_ = model.n_neighbors, model.weights
        self.metric_, self.scale_ = model.metric, model.scale
        self.scores_by_k_: KScores = model.scores_by_k

    def _fitted(self) -> TableModel:
        check_is_fitted(self)
        self.model_.n_jobs = self.n_jobs
        return self.model_

    def _predict(self, X: Any, probabilities: bool = False, coverage: float | None = None) -> Predictions:
        predictions = self._fitted().predict(X, probabilities, coverage)
        if cells := [f"Row {warning.row}: {warning.message}." for warning in predictions.warnings]:
            warnings.warn(_listed(cells, "\n"), TableWarning, stacklevel=3)
        return predictions


def _listed(items: list[str], separator: str) -> str:
    rest = [f"and {len(items) - SHOWN_WARNINGS:,} more"] if len(items) > SHOWN_WARNINGS else []
    return separator.join(items[:SHOWN_WARNINGS] + rest)


class AutoKNNClassifier(ClassifierMixin, _AutoKNN):
    """A kNN classifier that takes a raw table and tunes itself. What you pin stays pinned; the rest is chosen.

    Args:
        n_neighbors: a number, "sqrt" or "half-sqrt".
        metric: "euclidean", "manhattan", "chebyshev", "cosine" or "gower". By default it is learned.
        weights: "uniform", "distance", "inverse-square", "exponential" or "tapered".
        scale: "none", "standard", "minmax", "robust" or "quantile".
        scoring: what chooses among them: "brier" (the default), "accuracy", "balanced_accuracy" or "log_loss".
        class_weight: "balanced", or a dict from label to the factor on its votes.
        n_jobs: the number of threads; None uses every core. It never changes a result.

    Attributes:
        classes_, column_kinds_, column_weights_, n_neighbors_, metric_, weights_, scale_, scores_by_k_: as decided.
        model_: the `TableModel` that does the work.

    >>> rows = [[1.0, "red"], [1.5, "red"], [2.0, "red"], [8.0, "blue"], [8.5, None], [9.0, "blue"]]
    >>> AutoKNNClassifier().fit(rows, list("aaabbb")).predict([[7.5, "blue"]]).tolist()
    ['b']
    """

    _task = "classification"

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: str = "auto",
        weights: str = "auto",
        scale: str = "auto",
        scoring: str = "auto",
        class_weight: Any = None,
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.metric, self.weights, self.scale = n_neighbors, metric, weights, scale
        self.scoring, self.class_weight, self.n_jobs = scoring, class_weight, n_jobs

    def predict_proba(self, X: Any) -> np.ndarray:
        """(queries, classes) probabilities, in the order of `classes_`. None is ever 0 or 1."""
        return np.asarray(self._predict(X, probabilities=True).probabilities)

    def predict_set(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(queries, classes) booleans: sets that hold the true class for `coverage` of new rows.

        The first call calibrates, which takes up to ten more fits.
        """
        return np.asarray(self._predict(X, coverage=check_coverage(coverage)).sets)


class AutoKNNRegressor(RegressorMixin, _AutoKNN):
    """A kNN regressor that takes a raw table and tunes itself.

    Its arguments and attributes are those of `AutoKNNClassifier`, except that `scoring` is "rmse" or "mae", and that
    there are no classes.

    >>> model = AutoKNNRegressor(2, metric="euclidean", weights="uniform", scale="none")
    >>> model.fit([[1.0], [2.0], [8.0]], [10, 20, 90]).predict([[1.4]]).tolist()
    [15.0]
    """

    _task = "regression"

    def __init__(
        self,
        n_neighbors: int | str = "auto",
        *,
        metric: str = "auto",
        weights: str = "auto",
        scale: str = "auto",
        scoring: str = "auto",
        n_jobs: int | None = None,
    ) -> None:
        self.n_neighbors, self.metric, self.weights, self.scale = n_neighbors, metric, weights, scale
        self.scoring, self.n_jobs = scoring, n_jobs

    def predict_interval(self, X: Any, coverage: float = 0.9) -> np.ndarray:
        """(queries, 2) lower and upper bounds that hold the true value for `coverage` of new rows.

        The first call calibrates, which takes up to ten more fits.
        """
        return np.asarray(self._predict(X, coverage=check_coverage(coverage)).intervals)
