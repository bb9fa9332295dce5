"""What classifiers and regressors share: sample weights, fitting in steps, and the choice of who votes."""

from collections.abc import Callable
from typing import Any, NoReturn, Self

import numpy as np
from sklearn.utils._param_validation import StrOptions

from knearest.estimators.inputs import checked_rows
from knearest.estimators.searching import ANY_METRIC, NearestSearching, RadiusSearching, Searching
from knearest.voting.ballots import Ballots
from knearest.voting.masses import checked_sample_weight
from knearest.voting.poll import Poll, Rule
from knearest.voting.sums import ROUNDING
from knearest.voting.weightings import WEIGHTINGS

ANY_VOTE = {**ANY_METRIC, "weights": [StrOptions(set(WEIGHTINGS)), callable, None]}


class Supervised(Searching):
    """Subclasses check targets in `_read_targets`, which changes nothing, and keep them in `_keep_targets`."""

    _poll: Poll

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Index a copy of X (rows, columns), with y (rows,) or (rows, outputs).

        `sample_weight` (rows,) counts copies: a row of weight 2 fills two of the k places, and a row of weight 0 none.
        """
        return self._learn(X, y, sample_weight, more=False)

    def _learn(self, X: Any, y: Any, sample_weight: Any, *, more: bool, **options: Any) -> Self:
        rows = checked_rows(self, X, reset=False) if more else self._training_rows(X)
        weights = checked_sample_weight(sample_weight, rows.shape[0])
        if more and not (weights is None and self._poll.mass.of_row is None):
            parts = ((self._poll.mass.of_row, self.n_samples_fit_), (weights, rows.shape[0]))
            weights = np.concatenate([np.ones(count) if part is None else part for part, count in parts])
        if weights is not None and not weights.any():
            raise ValueError("Sample weights must contain at least one non-zero number.")
        targets = self._read_targets(y, rows.shape[0], weights, more, **options)
        poll = Poll(self._extended_index(rows) if more else self._new_index(rows, X), weights)
        total_and_top_weight = None if weights is None else (weights.sum(), weights.max())
        self._keep_targets(poll, targets)
        self._poll, self._total_and_top_weight = poll, total_and_top_weight
        self._adopt(poll.index)
        return self

    def _vote(self, queries: Any, tally: Callable[[Ballots], object]) -> None:
        self._call(self._poll.run, queries, self._rule(queries), tally)


class NearestVoting(Supervised, NearestSearching):
    def _rule(self, queries: Any) -> Rule:
        k = self._checked_k(self.n_neighbors, queries)
        if self._total_and_top_weight is None:
            self._require_rows(k, queries)
        else:
            total, top = self._total_and_top_weight
            if (available := total - top if queries is None else total) < k * (1 - ROUNDING):
                raise ValueError(
                    f"n_neighbors = {k}, but the sample weights of the rows that may vote add up to {available:g}. "
                    "A weight counts copies of its row: scale the weights to a mean of 1, or lower n_neighbors."
                )
        return Rule(k, self.weights)

    def _nobody_voted(self, silent: np.ndarray) -> NoReturn:
        """`silent` (queries,) is true where no neighbour had a vote."""
        query = np.flatnonzero(silent)[0]
        if callable(self.weights):
            raise ValueError(
                "All neighbors of some sample is getting zero weights. Please modify 'weights' to avoid this case if "
                f"you are using a user-defined function. The first such query is row {query}."
            )
        if self.metric == "nan_euclidean":
            raise ValueError(f"Query {query} shares no column with any row that may vote; fill one of its gaps.")
        raise ValueError(f"All neighbours of query {query} have a weight of 0; give their classes a positive weight.")


class RadiusVoting(Supervised, RadiusSearching):
    def _rule(self, queries: Any) -> Rule:
        if self.radius is None:
            raise ValueError("radius is None; give the distance within which rows vote.")
        return Rule(weights=self.weights, radius=self.radius)
