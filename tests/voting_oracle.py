"""The rules for votes, written slowly and plainly, with exact fractions for the masses."""

from fractions import Fraction

import numpy as np
from scipy.spatial.distance import cdist


def counted_masses(distances, masses, k):
    """How much of each row counts: all of those below the k-th distance, and an equal part of those at it."""
    counted, room = np.zeros(len(masses)), Fraction(k)
    for distance in np.unique(distances[np.isfinite(distances) & (masses > 0)]):
        tied = distances == distance
        mass = sum(Fraction(str(each)) for each in masses[tied])
        counted[tied] = masses[tied] * float(min(1, room / mass))
        room -= mass
        if room <= 0:
            break
    return counted


def row_votes(X, Q, k=None, weights="uniform", sample_weight=None, radius=None, metric="euclidean"):
    """Each row's vote on each query (queries, rows), and the distances. Q=None leaves each row out."""
    distances = cdist(X if Q is None else Q, X, metric)
    votes = np.zeros(distances.shape)
    for i, line in enumerate(distances):
        masses = np.ones(len(X)) if sample_weight is None else np.array(sample_weight, float)
        if Q is None:
            masses[i] = 0
        votes[i] = counted_masses(line, masses, k) if radius is None else masses * (line <= radius)
        if weights != "uniform":
            if votes[i, line == 0].any():
                votes[i, line > 0] = 0
            else:
                votes[i, line > 0] /= line[line > 0] ** {"distance": 1, "inverse-square": 2}[weights]
    return votes, distances


def class_shares(votes, codes, n_classes, class_weight=1.0):
    totals = votes @ np.eye(n_classes)[codes] * class_weight
    return totals / totals.sum(axis=1, keepdims=True)


def tied_for_most(shares):
    return np.isclose(shares, shares.max(axis=1, keepdims=True), rtol=1e-11, atol=0)


def means(votes, values):
    return votes @ values / votes.sum(axis=1, keepdims=True)


def tied_problem(seed):
    """Rows on a coarse grid, so that ties and duplicates abound: X, Q, codes, values, sample weights, k."""
    rng = np.random.default_rng(seed)
    n, columns, levels = rng.integers(25, 70), rng.integers(1, 5), rng.choice([2, 3, 6, 1000])
    X, Q = (rng.integers(0, levels, (count, columns)).astype(float) for count in (n, 12))
    codes = rng.permutation(np.arange(n) % 3)
    sample_weight = [None, rng.integers(0, 4, n).astype(float), rng.integers(0, 16, n) / 10][seed % 3]
    return X, Q, codes, rng.normal(size=(n, 2)), sample_weight, int(rng.integers(1, 9))
