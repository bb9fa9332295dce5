"""Applies a user's weighting, which may go by rank, to points that are tied or that hold several rows."""

import math

import numpy as np

from knearest.voting.ballots import Ballots
from knearest.voting.weightings import Weighting, call_weighting

CHUNK_RANKS = 2**18  # distances shown to the function at a time: a few heavy points can fill a very large k


def weigh_by_rank(function: Weighting, k: float, ballots: Ballots, masses: np.ndarray, whole_masses: bool) -> None:
    """Scale the rates. The function is shown k distances a query, as scikit-learn does.

    Tied points get the mean weight of the ranks that they share. Fractional masses and radius searches have no k
    ranks, so there the function sees each point's distance.
    """
    most = ballots.counts.max()
    size = 1 + CHUNK_RANKS // max(1, most if k == np.inf else math.ceil(k))
    for start in range(0, len(ballots.queries) if most else 0, size):
        queries, counts, *lines, own_points, own_masses = (part[start : start + size] for part in ballots)
        points, distances, rates = (part[:, :most] for part in lines)
        some = Ballots(queries, counts, points, distances, rates, own_points, own_masses)
        if not len(masses) and most == k and (counts == k).all() and np.diff(distances).all():  # a point is a rank
            rates *= call_weighting(function, distances)
        else:
            rates *= _shared_weights(function, k, some, masses, whole_masses and float(k).is_integer())


def _shared_weights(function: Weighting, k: float, ballots: Ballots, masses: np.ndarray, ranked: bool) -> np.ndarray:
    """Each place's weight: the mean over its group of equally distant points."""
    _, counts, points, distances, rates, own_points, own_masses = ballots
    opens_group = np.ones(distances.shape, bool)
    opens_group[:, 1:] = distances[:, 1:] != distances[:, :-1]
    groups = np.cumsum(opens_group).reshape(distances.shape) - 1
    if ranked:
        masses = masses[points] if len(masses) else np.ones(points.shape)
        if len(own_points):
            masses -= (points == own_points[:, None]) * own_masses[:, None]
        ends = np.rint(np.cumsum(masses * rates, axis=1)).astype(np.int64)
        filled = np.arange(int(k)) < ends[:, -1:]
        ends[:, -1] = k
        repeats = np.diff(ends, axis=1, prepend=0).ravel()
        shown, shown_groups = (np.repeat(each, repeats).reshape(filled.shape) for each in (distances, groups))
    else:
        filled, shown, shown_groups = rates > 0, distances, groups
    weights, voting = np.zeros(filled.shape), counts > 0
    if voting.any():
        weights[voting] = call_weighting(function, shown[voting])
    ranks = np.bincount(shown_groups[filled], minlength=groups[-1, -1] + 1)
    totals = np.bincount(shown_groups[filled], weights[filled], minlength=len(ranks))
    return (totals / np.maximum(ranks, 1))[groups]
