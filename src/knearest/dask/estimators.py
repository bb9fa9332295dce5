"""The nearest-neighbour estimators, with their training rows in shards on a cluster."""

from collections.abc import Callable, Iterator, Sequence
from copy import copy
from functools import partial
from typing import Any, ClassVar, NoReturn, Self

import dask.array as da
import numpy as np

from knearest.dask.cluster import current_client
from knearest.dask.graphs import Steps, query_shards
from knearest.dask.partitions import is_lazy, partitions_of
from knearest.dask.shards import Shard, merge_nearest
from knearest.dask.targets import Classes, Values
from knearest.dask.tiers import Tiers, merge_tiers
from knearest.dask.training import Fitted, Kind, fit_shards, rows_of
from knearest.estimators import classifiers, regressors, unsupervised
from knearest.estimators.inputs import checked_rows
from knearest.estimators.metric import effective_metric
from knearest.estimators.searching import NearestSearching
from knearest.estimators.supervised import NearestVoting
from knearest.metrics.catalog import canonical_name
from knearest.voting.ballots import Ballots
from knearest.voting.classes import NOBODY
from knearest.voting.poll import Rule

BLOCK_NEIGHBORS = 2**20  # queries times k, in one shard's answer to one block: it trades memory against tasks


class OneMachineOnly:
    """Hides an inherited method."""

    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, instance: Any, owner: type) -> NoReturn:
        raise AttributeError(f"{self.name} needs all training rows on one machine; use knearest.{owner.__name__}.")


class Sharded(NearestSearching):
    """Takes its arguments, checks and messages from the one-machine class, and holds shards in place of an index."""

    _kind: ClassVar[Kind] = None
    _fitted: Fitted

    partial_fit: Any = OneMachineOnly()
    kneighbors_graph: Any = OneMachineOnly()

    def __sklearn_is_fitted__(self) -> bool:
        return "_fitted" in vars(self)

    def kneighbors(self, X: Any = None, n_neighbors: int | None = None, return_distance: bool = True) -> Any:
        """Lazy distances and row numbers, each (queries, n_neighbors), in order of (distance, row number).

        Rows are numbered from 0 through all partitions. X=None gives each training row's neighbours other than itself.
        """
        queries = self._queries(X)
        k = self._checked_k(self.n_neighbors if n_neighbors is None else n_neighbors, queries)
        self._require_rows(k, queries)
        like = [np.empty((0, k)), np.empty((0, k), np.int64)]
        distances, rows = self._query(queries, k, Shard.nearest, merge_nearest, list, like)
        return (distances, rows) if return_distance else rows

    def _fit_shards(self, X: Any, y: Any = None, sample_weight: Any = None) -> Fitted:
        self.__dict__.pop("_fitted", None)
        self._validate_params()
        self.effective_metric_, self.effective_metric_params_ = effective_metric(self, None)
        if not callable(self.effective_metric_) and canonical_name(self.effective_metric_) == "precomputed":
            raise ValueError("Precomputed distances cannot be split into shards; give the rows and their metric.")
        X = self._checked_columns(X, reset=True)
        self._fitted = fit_shards(current_client(), self._for_tasks(), X, self._kind, y, sample_weight)
        self.n_samples_fit_, self.n_shards_ = sum(self._fitted.sizes), len(self._fitted.sizes)
        return self._fitted

    def _queries(self, X: Any) -> Any:
        if not self.__sklearn_is_fitted__():
            super()._queries(X)  # raises scikit-learn's NotFittedError
        if X is None:
            return None
        queries = self._checked_columns(X, reset=False)
        return queries if is_lazy(queries) else queries.copy()  # the caller may edit X before it computes the result

    def _checked_columns(self, X: Any, *, reset: bool) -> Any:
        """Record or compare the columns at once. A lazy X's values are checked when the workers read them."""
        if not is_lazy(X):
            return checked_rows(self, X, reset=reset)
        if X.ndim != 2 or np.isnan(X.shape[1]):
            raise ValueError("X must be a Dask data frame, or a 2-D Dask array whose number of columns is known.")
        row = np.zeros((1, X.shape[1]))
        checked_rows(self, row if isinstance(X, da.Array) else type(X._meta)(row, columns=X.columns), reset=reset)
        return X

    def _count(self, queries: Any) -> Any:
        return "unknown" if is_lazy(queries) and not isinstance(queries, da.Array) else super()._count(queries)

    def _for_tasks(self) -> Self:
        """The settings as they are now, without the shards."""
        settings = copy(self)
        settings.__dict__.pop("_fitted", None)
        return settings

    def _query(self, queries: Any, k: int, search: Any, merge: Any, finish: Any, like: Sequence[Any]) -> list[da.Array]:
        prepare, search = partial(rows_of, self._for_tasks()), partial(search, k=k, n_jobs=self.n_jobs)
        blocks = None if queries is None else partitions_of(queries, max(1, BLOCK_NEIGHBORS // self._depth(k)))
        return query_shards(self._fitted, blocks, Steps(prepare, search, partial(merge, k), finish), like)

    def _depth(self, k: int) -> int:
        """About how many rows it takes to fill k."""
        weights = self._fitted.weights
        return k if weights is None else max(k, int(min(k / weights.total, 1) * self.n_samples_fit_))


class ShardedVoting(Sharded, NearestVoting):
    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index each partition of X (rows, columns) on a worker, and wait until all are ready.

        y (rows,) or (rows, outputs) and `sample_weight` (rows,) go with X by position, however they are partitioned.
        """
        if y is None:
            raise ValueError("This estimator requires y to be passed, but the target y is None.")
        y, sample_weight = (each if each is None or is_lazy(each) else np.asarray(each) for each in (y, sample_weight))
        fitted = self._fit_shards(X, y, sample_weight)
        self._targets, weights = fitted.targets, fitted.weights
        self._total_and_top_weight = weights and (weights.total, weights.top)
        self._whole_masses = weights is None or weights.whole
        return self

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The accuracy or R², computed now. The predictions and y come to the client, but X does not."""
        predicted = self.predict(X).compute()
        y, sample_weight = (each.compute() if is_lazy(each) else each for each in (y, sample_weight))
        answered: Any = self._for_tasks()
        answered.predict = lambda _: predicted
        return super(ShardedVoting, answered).score(None, y, sample_weight)

    def _poll_shards(self, X: Any, count: Callable[..., Any]) -> list[da.Array]:
        """`count(estimator, tiers, ballots)` makes a block's results of its merged tiers."""
        queries = self._queries(X)
        rule = self._rule(queries)
        finish = partial(self._for_tasks()._count_tiers, count, rule)
        return self._query(queries, int(rule.k), Shard.tiers, merge_tiers, finish, finish(Tiers.nobody(0)))

    def _count_tiers(self, count: Callable[..., Any], rule: Rule, tiers: Tiers) -> Any:
        return count(self, tiers, tiers.ballots(rule, self._whole_masses))

    def _require_voters(self, silent: np.ndarray) -> None:
        """`silent` is (outputs, queries)."""
        if silent.any():
            self._nobody_voted(np.logical_or.reduce(silent))


class NearestNeighbors(Sharded, unsupervised.NearestNeighbors):
    """Finds the k nearest among rows that are spread over a Dask cluster. Takes `knearest.NearestNeighbors`' arguments.

    `n_jobs` is the number of threads of each task. None shares a worker's threads among its running tasks.

    >>> client = distributed.Client()  # doctest: +SKIP
    >>> X = dask.array.from_array(np.array([[0], [1], [3]]), chunks=2)
    >>> distances, rows = NearestNeighbors(n_neighbors=2).fit(X).kneighbors([[2.5]])  # doctest: +SKIP
    >>> rows.compute().tolist()  # doctest: +SKIP
    [[2, 1]]
    """

    radius_neighbors: Any = OneMachineOnly()
    radius_neighbors_graph: Any = OneMachineOnly()

    def fit(self, X: Any, y: Any = None) -> Self:
        """Index each partition of X (rows, columns) on a worker, and wait until all are ready. y is ignored."""
        self._fit_shards(X)
        return self


class KNeighborsClassifier(ShardedVoting, classifiers.KNeighborsClassifier):
    """`knearest.KNeighborsClassifier` on a Dask cluster: the same arguments and answers, as lazy Dask arrays.

    >>> flights = dask.dataframe.read_parquet("flights/")  # doctest: +SKIP
    >>> model = KNeighborsClassifier(15).fit(flights[["hour", "miles"]], flights["late"])  # doctest: +SKIP
    >>> model.predict([[17, 950]]).compute()  # doctest: +SKIP
    array([ True])
    """

    _kind = Classes

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        classes = super().fit(X, y, sample_weight)._targets.classes
        self.outputs_2d_ = len(classes) > 1
        self.classes_ = classes if self.outputs_2d_ else classes[0]
        return self

    def predict(self, X: Any) -> Any:
        """Lazy labels (queries,) or (queries, outputs). With X=None, each training row's by the other rows' vote."""
        return self._poll_shards(X, KNeighborsClassifier._labels)[0]

    def predict_proba(self, X: Any) -> Any:
        """Lazy shares of the vote (queries, classes) in the order of `classes_`; for several outputs, a list."""
        shares = self._poll_shards(X, KNeighborsClassifier._shares)
        return shares if self.outputs_2d_ else shares[0]

    def _labels(self, tiers: Tiers, batches: Iterator[Ballots]) -> list[np.ndarray]:
        tallies = list(self._targets.tallies(tiers))
        winners = np.empty((len(tallies), len(tiers.starts) - 1), np.int32)
        for ballots in batches:
            for tally, codes in zip(tallies, winners, strict=True):
                codes[ballots.queries] = tally.winners(ballots, self.tie_break)
        self._require_voters(winners == NOBODY)
        labels = list(map(np.take, self._class_lists, winners))
        return [np.stack(labels, axis=1)] if self.outputs_2d_ else labels

    def _shares(self, tiers: Tiers, batches: Iterator[Ballots]) -> list[np.ndarray]:
        tallies = list(self._targets.tallies(tiers))
        winners = np.empty((len(tallies), len(tiers.starts) - 1), np.int32)
        shares = [np.zeros((winners.shape[1], tally.n_classes)) for tally in tallies]
        for ballots in batches:
            for tally, out, codes in zip(tallies, shares, winners, strict=True):
                in_batch = np.empty(len(ballots.queries), np.int32)
                tally.shares(ballots, out, in_batch)
                codes[ballots.queries] = in_batch
        self._require_voters(winners == NOBODY)
        return shares


class KNeighborsRegressor(ShardedVoting, regressors.KNeighborsRegressor):
    """`knearest.KNeighborsRegressor` on a Dask cluster: the same arguments and answers, as lazy Dask arrays.

    >>> X, y = dask.array.ones((5, 1), chunks=2), dask.array.from_array(np.array([0, 0, 10, 10, 10]))
    >>> KNeighborsRegressor(2).fit(X, y).predict([[1]]).compute().tolist()  # doctest: +SKIP
    [6.0]
    """

    _kind = Values

    def predict(self, X: Any) -> Any:
        """Lazy means (queries,) or (queries, outputs). With X=None, each training row's from the other rows."""
        return self._poll_shards(X, KNeighborsRegressor._means)[0]

    def _means(self, tiers: Tiers, batches: Iterator[Ballots]) -> list[np.ndarray]:
        means = self._targets.means(tiers, batches)
        self._require_voters(np.isnan(means.T))
        return [means.reshape(len(means), *self._targets.shape)]
