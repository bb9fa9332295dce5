"""Classifiers by the vote of the k nearest rows, or of all rows within a radius."""

import warnings
from collections.abc import Callable
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from sklearn import neighbors
from sklearn.utils._param_validation import StrOptions
from sklearn.utils.metaestimators import available_if

from knearest.estimators.searching import can_add_rows
from knearest.estimators.supervised import ANY_VOTE, NearestVoting, RadiusVoting, Supervised
from knearest.estimators.targets import encoded_labels, joined_labels, merged_classes
from knearest.voting.ballots import Ballots
from knearest.voting.classes import NOBODY, TIE_BREAKS, ClassTally
from knearest.voting.masses import class_scales, one_for_each_output
from knearest.voting.poll import Poll
from knearest.voting.sums import sum_by_group

ANY_CLASS_VOTE = {**ANY_VOTE, "tie_break": [StrOptions(set(TIE_BREAKS))]}


class Output(NamedTuple):
    """One column of y."""

    classes: np.ndarray
    codes: np.ndarray
    class_weight: np.ndarray | None


class Classifying(Supervised):
    @available_if(can_add_rows)
    def partial_fit(self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None) -> Self:
        """Add rows, with the same result as one `fit` on all rows so far. A call that fails changes nothing.

        New labels may appear at any time. `classes` (a list of them, for several outputs) names labels in advance, so
        that the columns of `predict_proba` keep their places.
        """
        return self._learn(X, y, sample_weight, more=self.__sklearn_is_fitted__(), classes=classes)

    def predict(self, X: Any) -> np.ndarray:
        """Labels (queries,) or (queries, outputs). With X=None, each training row's label by the other rows' vote."""
        queries = self._queries(X)
        class_lists, count = self._class_lists, self._count(queries)
        labels = [np.empty(count, classes.dtype) for classes in class_lists]

        def choose(output: int, ballots: Ballots) -> np.ndarray:
            winners = self._tallies[output].winners(ballots, self.tie_break)
            labels[output][ballots.queries] = class_lists[output].take(winners)
            return winners

        for output, silent, label in self._vote_on_each_output(queries, choose):
            as_array = np.array(label, object if labels[output].dtype == object else None)
            labels[output] = labels[output].astype(np.append(labels[output][:0], as_array).dtype, copy=False)
            labels[output][silent] = as_array
        return np.stack(labels, axis=1) if self.outputs_2d_ else labels[0]

    def predict_proba(self, X: Any) -> Any:
        """Shares of the vote (queries, classes) in the order of `classes_`; for several outputs, a list of them."""
        queries = self._queries(X)
        shares = [np.zeros((self._count(queries), tally.n_classes)) for tally in self._tallies]

        def share(output: int, ballots: Ballots) -> np.ndarray:
            winners = np.empty(len(ballots.queries), np.int32)
            self._tallies[output].shares(ballots, shares[output], winners)
            return winners

        for output, silent, label in self._vote_on_each_output(queries, share):
            shares[output][silent] = self._class_lists[output] == label
        return shares if self.outputs_2d_ else shares[0]

    def _vote_on_each_output(
        self, queries: Any, winners_of: Callable[[int, Ballots], np.ndarray]
    ) -> list[tuple[int, np.ndarray, Any]]:
        """Returns, for each output where some queries had no voter: its number, a mask of them, and their label."""
        unvoted: dict[int, list[np.ndarray]] = {}

        def tally(ballots: Ballots) -> None:
            for output in range(len(self._tallies)):
                if np.count_nonzero(silent := winners_of(output, ballots) == NOBODY):
                    unvoted.setdefault(output, []).append(ballots.queries[silent])

        self._vote(queries, tally)
        outliers = []
        for output in sorted(unvoted):
            silent = np.zeros(self._count(queries), bool)
            silent[np.concatenate(unvoted[output])] = True
            outliers.append((output, silent, self._outlier_label(output, silent)))
        return outliers

    @property
    def _class_lists(self) -> list[np.ndarray]:
        return self.classes_ if self.outputs_2d_ else [self.classes_]

    def _read_targets(
        self, y: Any, n_rows: int, weights: np.ndarray | None, more: bool, classes: Any = None
    ) -> list[Output]:
        columns = encoded_labels(y, n_rows)
        if more and len(columns) != len(self._tallies):
            raise ValueError(f"y has {len(columns)} outputs, but had {len(self._tallies)} before; give the same ones.")
        announced: Any = [None] * len(columns) if classes is None else classes if len(columns) > 1 else [classes]
        if len(announced) != len(columns):
            raise ValueError(f"classes lists {len(announced)} outputs, but y has {len(columns)}; give one for each.")
        class_weights = one_for_each_output(getattr(self, "class_weight", None), len(columns))
        outputs = []
        for output, (labels, codes) in enumerate(columns):
            parts = [(self._class_lists[output], self._tallies[output].codes)] if more else []
            parts.append((labels, codes))
            if announced[output] is not None:
                named = np.unique(announced[output])
                if len(strays := np.setdiff1d(merged_classes(named, labels), named)):
                    raise ValueError(f"y holds {strays.tolist()}, which `classes` lacks; list every label, or none.")
                parts.append((named, codes[:0]))
            if len(parts) > 1:
                labels, codes = joined_labels(parts)
            scales = None
            if class_weights[output] is not None:
                scales = class_scales(class_weights[output], labels, sum_by_group(codes, weights, len(labels)))
            outputs.append(Output(labels, codes, scales))
        return outputs

    def _keep_targets(self, poll: Poll, outputs: list[Output]) -> None:
        self._tallies = [ClassTally(poll, codes, len(classes), scales) for classes, codes, scales in outputs]
        self.outputs_2d_ = len(outputs) > 1
        self.classes_: Any = [output.classes for output in outputs] if self.outputs_2d_ else outputs[0].classes


class KNeighborsClassifier(Classifying, NearestVoting, neighbors.KNeighborsClassifier):
    """Classifies by the vote of the k nearest rows. Rows tied at the k-th distance share the remaining votes.

    Takes the arguments of scikit-learn's class, with the same defaults, and these:

    weights : also "inverse-square" and the other names in docs/answers.md.
    class_weight : None, "balanced", a dict from label to weight, or a list of those for several outputs.
        Scales each class's votes.
    tie_break : "first" gives a tied vote to the first of `classes_`, and "nearest" to the class with nearer voters.
    n_jobs : None uses every core that the process may use.
    device : "cpu", or "cuda" to search on a GPU (docs/gpu.md).

    >>> model = KNeighborsClassifier(3).fit([[0], [1], [2], [3]], ["a", "a", "b", "b"])
    >>> model.predict([[1.1]]).tolist(), model.predict_proba([[1.5]]).tolist()
    (['a'], [[0.5, 0.5]])
    """

    _parameter_constraints: ClassVar = {
        **neighbors.KNeighborsClassifier._parameter_constraints,
        **ANY_CLASS_VOTE,
        "class_weight": [StrOptions({"balanced"}), dict, list, None],
    }

    def __init__(
        self,
        n_neighbors: int = 5,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        class_weight: Any = None,
        tie_break: str = "first",
        device: str = "cpu",
    ) -> None:
        super().__init__(
            n_neighbors,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.class_weight = class_weight
        self.tie_break = tie_break
        self.device = device

    def _outlier_label(self, output: int, silent: np.ndarray) -> Any:
        self._nobody_voted(silent)


class RadiusNeighborsClassifier(Classifying, RadiusVoting, neighbors.RadiusNeighborsClassifier):
    """Classifies by the vote of all rows within `radius`.

    Takes the arguments of scikit-learn's class, and `tie_break` and `device` as `KNeighborsClassifier` does.
    A query with no voter gets `outlier_label`: a label, one for each output, "most_frequent", or None for an error.

    >>> model = RadiusNeighborsClassifier(1.0, outlier_label=-1).fit([[0], [1], [5]], [7, 7, 8])
    >>> model.predict([[0.5], [4.5]]).tolist()
    [7, 8]
    """

    _parameter_constraints: ClassVar = {**neighbors.RadiusNeighborsClassifier._parameter_constraints, **ANY_CLASS_VOTE}

    def __init__(
        self,
        radius: float = 1.0,
        *,
        weights: Any = "uniform",
        algorithm: str = "auto",
        leaf_size: int = 30,
        p: float | None = 2,
        metric: Any = "minkowski",
        outlier_label: Any = None,
        metric_params: dict[str, Any] | None = None,
        n_jobs: int | None = None,
        tie_break: str = "first",
        device: str = "cpu",
    ) -> None:
        super().__init__(
            radius,
            weights=weights,
            algorithm=algorithm,
            leaf_size=leaf_size,
            p=p,
            metric=metric,
            outlier_label=outlier_label,
            metric_params=metric_params,
            n_jobs=n_jobs,
        )
        self.tie_break = tie_break
        self.device = device

    # scikit-learn's checks demand that a classifier with sample or class weights answers every query. This one does
    # not by default, since a radius can be empty, so it takes neither.
    def fit(self, X: Any, y: Any) -> Self:  # type: ignore[override]
        """Index a copy of X (rows, columns), with y (rows,) or (rows, outputs)."""
        return self._learn(X, y, None, more=False)

    @available_if(can_add_rows)
    def partial_fit(self, X: Any, y: Any, classes: Any = None) -> Self:
        """Add rows, as `KNeighborsClassifier.partial_fit` does."""
        return self._learn(X, y, None, more=self.__sklearn_is_fitted__(), classes=classes)

    def _read_targets(self, *arguments: Any, **options: Any) -> list[Output]:
        outputs = super()._read_targets(*arguments, **options)
        self._named_outlier_labels([output.classes for output in outputs])
        return outputs

    def _keep_targets(self, poll: Poll, outputs: list[Output]) -> None:
        super()._keep_targets(poll, outputs)
        self.outlier_label_ = self._named_outlier_labels(self._class_lists)
        if self.outlier_label_ is None and self.outlier_label is not None:
            self.outlier_label_ = [output.classes[np.bincount(output.codes).argmax()] for output in outputs]

    def _named_outlier_labels(self, class_lists: list[np.ndarray]) -> list[Any] | None:
        """`outlier_label` for each output, or None if it names no label."""
        given = self.outlier_label
        if given is None or (isinstance(given, str) and given == "most_frequent"):
            return None
        labels = [given] * len(class_lists) if np.isscalar(given) else list(given)
        if len(labels) != len(class_lists):
            raise ValueError(f"outlier_label has {len(labels)} labels for {len(class_lists)} outputs; give one each.")
        for label, classes in zip(labels, class_lists, strict=True):
            is_text = classes.dtype.kind in "OUT"
            if not np.isscalar(label) or (classes.dtype != object and isinstance(label, str) != is_text):
                raise TypeError(f"outlier_label holds {label!r}; give one label of the same type as {classes[:3]}.")
        return labels

    def _outlier_label(self, output: int, silent: np.ndarray) -> Any:
        if self.outlier_label_ is None:
            raise ValueError(
                f"No neighbors found for test samples {np.flatnonzero(silent)!r}; "
                "widen the radius, or set outlier_label."
            )
        label = self.outlier_label_[output]
        if label not in self._class_lists[output].tolist():
            warnings.warn(
                f"Outlier label {label} is not in training classes, so outliers have a probability of 0 for each.",
                stacklevel=4,
            )
        return label
