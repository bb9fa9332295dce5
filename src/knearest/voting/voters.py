"""Names the training rows behind each prediction, for explanations."""

from typing import Any, NamedTuple

import numpy as np

from knearest.voting.ballots import Ballots
from knearest.voting.poll import Poll, Rule


class Voters(NamedTuple):
    """The training rows behind one prediction, by (distance, row). The shares add up to 1."""

    rows: np.ndarray
    distances: np.ndarray
    shares: np.ndarray


def list_voters(poll: Poll, queries: Any, rule: Rule, row_scales: np.ndarray | None = None) -> list[Voters]:
    """For each query, every row that has a vote, and its share. `row_scales` (rows,) carries class weights."""
    point_of_row, found = poll.index.point_of_row, {}
    if point_of_row is not None:
        by_point = np.argsort(point_of_row, kind="stable")
        starts = np.concatenate(([0], np.cumsum(np.bincount(point_of_row))))

    def list_rows(ballots: Ballots) -> None:
        for i, (query, count) in enumerate(zip(ballots.queries, ballots.counts, strict=True)):
            rows = ballots.points[i, :count].astype(np.int64)
            distances, votes = ballots.distances[i, :count], ballots.rates[i, :count]
            if point_of_row is not None and count:
                sizes = starts[rows + 1] - starts[rows]
                rows = np.concatenate([by_point[starts[point] : starts[point + 1]] for point in rows])
                distances, votes = np.repeat(distances, sizes), np.repeat(votes, sizes)
            for factors in (poll.mass.of_row, row_scales):
                votes = votes if factors is None else votes * factors[rows]
            if queries is None:
                votes = votes * (rows != query)
            order = np.lexsort((rows, distances))
            order = order[votes[order] != 0]
            found[query] = Voters(rows[order], distances[order], votes[order] / votes.sum())

    poll.run(queries, rule, list_rows)
    return [found[query] for query in range(len(found))]
