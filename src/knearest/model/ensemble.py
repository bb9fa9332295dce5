"""A recipe at work on its rows: each view searches and votes, and their results are averaged."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from knearest.tuning.examples import Examples
from knearest.tuning.recipe import Recipe, View
from knearest.tuning.votes import nearest_distances, new_tally
from knearest.voting.ballots import Ballots
from knearest.voting.classes import ClassTally
from knearest.voting.matches import MatchPoll
from knearest.voting.means import MeanTally
from knearest.voting.poll import Rule
from knearest.voting.sums import ROUNDING
from knearest.voting.voters import Voters, list_voters

CHUNK_VALUES = 2**22  # bounds the tables of queries by classes or by coordinates


class Verdict(NamedTuple):
    """The result for some queries. Classes are in the order of the examples' codes."""

    values: np.ndarray  # a winning code, or a mean
    votes: np.ndarray  # (queries, classes) shares; no columns for a regression
    spreads: np.ndarray  # for a regression, the deviation of the neighbours' adjusted targets
    nearest: np.ndarray  # the distance of the nearest row, in the first view


class Member:
    """One view, with its index."""

    def __init__(self, view: View, examples: Examples, weight_unit: float, threads: int) -> None:
        self.view, self.rule = view, Rule(view.k, view.weights)
        self.poll = MatchPoll(
            view.space.build_index(examples.matrix, threads), examples.weights / weight_unit, view.boost
        )
        residuals = examples.targets - self.trend(examples.matrix, threads)
        # The second column gives the neighbours' variance. It is centred, or a large mean would cancel it.
        self.centre = float(np.median(residuals))
        self.tally = new_tally(self.poll, examples, np.c_[residuals, np.square(residuals - self.centre)])

    def trend(self, matrix: np.ndarray, threads: int = 1) -> np.ndarray:
        if self.view.trend is None:
            return np.zeros(len(matrix))
        return self.view.trend.dense(matrix, threads=threads)[:, 0]

    def vote(self, matrix: np.ndarray, own_rows: np.ndarray | None, threads: int) -> Verdict:
        """With `own_rows`, the queries are those examples, and each has no vote on itself."""
        if isinstance(self.tally, ClassTally):
            return self._vote_on_classes(self.tally, matrix, own_rows, threads)
        return self._vote_on_values(self.tally, matrix, own_rows, threads)

    def voters(self, matrix: np.ndarray, class_weights: np.ndarray | None) -> list[Voters]:
        return list_voters(self.poll, self.view.space.coordinates(matrix), self.rule, class_weights)

    def _vote_on_classes(
        self, tally: ClassTally, matrix: np.ndarray, own_rows: np.ndarray | None, threads: int
    ) -> Verdict:
        winners, votes = np.zeros(len(matrix), np.int32), np.empty((len(matrix), tally.n_classes))

        def count(places: np.ndarray, ballots: Ballots) -> None:
            votes[places] = shares = tally.shares(ballots)
            any_tied = np.count_nonzero(shares == shares.max(axis=1, keepdims=True)) > len(shares)
            winners[places] = tally.winners(ballots, "nearest") if any_tied else shares.argmax(axis=1)

        nearest = self._poll(matrix, own_rows, threads, count)
        return Verdict(winners, votes, np.zeros(len(matrix)), nearest)

    def _vote_on_values(
        self, tally: MeanTally, matrix: np.ndarray, own_rows: np.ndarray | None, threads: int
    ) -> Verdict:
        moments = np.empty((len(matrix), 2))

        def count(places: np.ndarray, ballots: Ballots) -> None:
            moments[places] = tally.means(ballots)

        nearest, (means, squares) = self._poll(matrix, own_rows, threads, count), moments.T
        spreads = np.sqrt(np.maximum(squares - np.square(means - self.centre), 0))
        return Verdict(means + self.trend(matrix, threads), moments[:, :0], spreads, nearest)

    def _poll(
        self,
        matrix: np.ndarray,
        own_rows: np.ndarray | None,
        threads: int,
        count: Callable[[np.ndarray, Ballots], None],
    ) -> np.ndarray:
        """Give `count` each batch's positions and ballots. Returns the distance of each query's nearest voter."""
        nearest = np.zeros(len(matrix))

        def take(places: np.ndarray, ballots: Ballots) -> None:
            nearest[places] = nearest_distances(ballots)
            count(places, ballots)

        self.poll.index.n_jobs = threads
        queries = self.view.space.coordinates(matrix, threads)
        if own_rows is None:
            self.poll.run(queries, self.rule, lambda ballots: take(ballots.queries, ballots))
        else:
            self.poll.run_left_out(queries, own_rows, self.rule, take)
        return nearest


class Ensemble:
    def __init__(self, recipe: Recipe, examples: Examples, threads: int) -> None:
        self.recipe, self.examples = recipe, examples
        self.members = [Member(view, examples, recipe.weight_unit, threads) for view in recipe.views]
        # An adjustment never carries a prediction out of the targets' range, as to a negative price.
        self.bounds = examples.targets.min(), examples.targets.max()

    def verdicts(self, matrix: np.ndarray | None, threads: int) -> Iterator[tuple[slice, Verdict]]:
        """The verdict on each chunk of `matrix`; or, for None, on the examples, each without its own vote."""
        queries = self.examples.matrix if matrix is None else matrix
        size = max(1, CHUNK_VALUES // max(self.examples.n_classes, 2 * queries.shape[1]))
        for start in range(0, len(queries), size):
            chunk = slice(start, min(start + size, len(queries)))
            own_rows = np.arange(chunk.start, chunk.stop) if matrix is None else None
            yield chunk, self._blend([member.vote(queries[chunk], own_rows, threads) for member in self.members])

    def probabilities(self, verdict: Verdict) -> np.ndarray:
        """The votes, with a little given to every class. The winner of a tied vote is ahead by the last bit."""
        smoothing, rows = self.recipe.smoothing, np.arange(len(verdict.votes))
        probabilities = verdict.votes * (1 - smoothing) + smoothing / self.examples.n_classes
        highest = probabilities.max(axis=1)
        probabilities[rows, verdict.values] = 0
        tied = probabilities.max(axis=1) == highest
        probabilities[rows, verdict.values] = np.where(tied, np.nextafter(highest, 1), highest)
        return probabilities

    def _blend(self, verdicts: list[Verdict]) -> Verdict:
        first, shares = verdicts[0], [view.share for view in self.recipe.views]

        def mean(part: str) -> np.ndarray:
            return np.sum([share * getattr(each, part) for share, each in zip(shares, verdicts, strict=True)], axis=0)

        if not self.examples.n_classes:
            return Verdict(mean("values").clip(*self.bounds), first.votes, mean("spreads"), first.nearest)
        votes = mean("votes")
        if (silent := (totals := votes.sum(axis=1)) < 1 - 1e-9).any():  # every neighbour's class has a weight of 0
            votes[silent] += (1 - totals[silent, None]) * self._prior()
        tied = votes >= votes.max(axis=1, keepdims=True) * (1 - ROUNDING)
        # The first view has already broken its own ties by distance.
        stands = tied[np.arange(len(votes)), first.values] & (first.values >= 0)
        return Verdict(np.where(stands, first.values, tied.argmax(axis=1)), votes, first.spreads, first.nearest)

    def _prior(self) -> np.ndarray:
        masses = np.bincount(self.examples.targets, self.examples.votes, self.examples.n_classes)
        return masses / masses.sum() if masses.any() else np.full(len(masses), 1 / len(masses))
