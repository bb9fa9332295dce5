"""Scores every k and weighting from one search."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from knearest.search.neighborhoods import Neighborhoods
from knearest.voting.ballots import Ballots
from knearest.voting.classes import ClassTally
from knearest.voting.means import MeanTally
from knearest.voting.poll import Poll, Rule
from knearest.voting.sweep import MeanSweep, Outcomes, sweep_classes
from knearest.voting.weightings import INDEPENDENT_OF_K

if TYPE_CHECKING:
    import polars as pl

HIGHER_IS_BETTER = ("accuracy", "balanced_accuracy")
SAME_SCORE = 1e-12  # scores this close differ only by the order of their sums


class KScores(NamedTuple):
    """`scores[i, j]` belongs to `weights[i]` and `k[j]`. Of equal scores, the first weighting and least k is best."""

    k: np.ndarray
    weights: tuple[Any, ...]
    scores: np.ndarray
    scoring: str

    @property
    def best_k(self) -> int:
        return int(self.k[self._best()[1]])

    @property
    def best_weights(self) -> Any:
        return self.weights[self._best()[0]]

    @property
    def best_score(self) -> float:
        return float(self.scores[self._best()])

    @property
    def best_loss(self) -> float:
        """The best score, signed so that less is better."""
        return float(self._losses()[self._best()])

    def to_polars(self) -> "pl.DataFrame":
        """A column for k, and one for each weighting."""
        import polars as pl

        names = [getattr(weighting, "__name__", weighting) for weighting in self.weights]
        return pl.DataFrame({"k": self.k, **dict(zip(names, self.scores, strict=True))})

    def _losses(self) -> np.ndarray:
        return np.nan_to_num(-self.scores if self.scoring in HIGHER_IS_BETTER else self.scores, nan=1e300)

    def _best(self) -> tuple[int, int]:
        losses = self._losses()
        lines, places = np.nonzero(losses <= losses.min() + SAME_SCORE * abs(losses.min()))
        places = places[lines == lines[0]]
        return int(lines[0]), int(places[np.argmin(self.k[places])])


def row_scores(scoring: str, outcomes: Outcomes | np.ndarray, truths: np.ndarray, floor: float) -> np.ndarray:
    """Each query's term in the score, (queries, ks). Log loss takes no share to be less than `floor`."""
    if isinstance(outcomes, np.ndarray):
        errors = outcomes - truths[:, None]
        return np.abs(errors) if scoring == "mae" else np.square(errors)
    if scoring == "log_loss":
        return -np.log(np.maximum(outcomes.true_shares, floor))
    if scoring == "brier":
        return outcomes.squared_shares - 2 * outcomes.true_shares + 1
    return outcomes.winners == truths[:, None]


def row_importance(scoring: str, truths: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """Each query's weight in the score, in any unit."""
    if scoring != "balanced_accuracy":
        return weights
    return np.divide(weights, np.bincount(truths, weights)[truths], out=np.zeros(len(weights)), where=weights > 0)


def score_of_mean(scoring: str, means: np.ndarray) -> np.ndarray:
    return np.sqrt(means) if scoring == "rmse" else means


class Scorer:
    """Counts a batch under many rules. `ks` must increase."""

    def __init__(self, tally: ClassTally | MeanTally, ks: np.ndarray, tie_break: str) -> None:
        self.tally, self.ks, self.tie_break = tally, ks.astype(np.float64), tie_break
        self._mean_sweep = MeanSweep(tally) if isinstance(tally, MeanTally) else None

    def outcomes(
        self, poll: Poll, batch: Neighborhoods, weighting: Any, truths: np.ndarray, leave_out: bool
    ) -> Outcomes | np.ndarray:
        """For each query and k, the mean, or how the vote went for the class in `truths`."""
        if isinstance(weighting, str) and weighting in INDEPENDENT_OF_K:
            ballots = poll.cast(batch, Rule(np.inf, weighting), leave_out)
            if isinstance(self.tally, ClassTally):
                return sweep_classes(self.tally, ballots, truths, self.ks, self.tie_break)
            assert self._mean_sweep is not None
            return self._mean_sweep.means(ballots, self.ks)
        cast = (poll.cast(batch, Rule(k, weighting), leave_out) for k in self.ks)
        if isinstance(self.tally, MeanTally):
            return np.column_stack([self.tally.means(ballots)[:, 0] for ballots in cast])
        by_k = [self._count(self.tally, ballots, truths) for ballots in cast]
        return Outcomes(*map(np.column_stack, zip(*by_k, strict=True)))

    def _count(self, tally: ClassTally, ballots: Ballots, truths: np.ndarray) -> tuple[np.ndarray, ...]:
        shares = tally.shares(ballots)
        true_shares = shares[np.arange(len(truths)), truths]
        return tally.winners(ballots, self.tie_break), true_shares, np.square(shares).sum(axis=1)


def leave_one_out(
    poll: Poll, tally: ClassTally | MeanTally, ks: np.ndarray, weightings: Sequence[Any], scoring: str, tie_break: str
) -> KScores:
    """Predict every row of the poll from all the others, at each k and weighting."""
    ordered, places = np.unique(ks, return_inverse=True)
    scorer = Scorer(tally, ordered, tie_break)
    truths = tally.codes if isinstance(tally, ClassTally) else tally.values[:, 0]
    weights = np.ones(len(truths)) if poll.mass.of_row is None else poll.mass.of_row
    importance, sums = row_importance(scoring, truths, weights), []

    def consume(batch: Neighborhoods) -> None:
        own, counted = truths[batch.queries], importance[batch.queries]
        by_weighting = (scorer.outcomes(poll, batch, weighting, own, True) for weighting in weightings)
        terms = (row_scores(scoring, outcomes, own, np.finfo(float).eps) for outcomes in by_weighting)
        sums.append([np.einsum("i,ij->j", counted, each) for each in terms])

    poll.index.visit_nearest(None, int(ordered[-1]), consume, poll.mass)
    scores = score_of_mean(scoring, np.sum(sums, axis=0) / importance.sum())
    return KScores(ks, tuple(weightings), scores[:, places], scoring)
