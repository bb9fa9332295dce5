"""Splitting rows into folds, so that each is predicted by a model that was tuned and fitted on the others."""

import heapq

import numpy as np


def assign_folds(n_folds: int, strata: np.ndarray, groups: np.ndarray | None, seed: int) -> np.ndarray:
    """Each row's fold. Rows are dealt out in the order of `strata`, so every fold gets its share of each class or
    range of values; with `groups` (numbers from 0), whole groups are dealt out instead, to the smallest fold."""
    random = np.random.default_rng(seed)
    if groups is None:
        order = np.lexsort((random.random(len(strata)), strata))
        # Each round is dealt in an order of its own, or the last fold would always get the largest values.
        rounds = random.permuted(np.tile(np.arange(n_folds), (len(strata) // n_folds + 1, 1)), axis=1)
        folds = np.empty(len(strata), np.int64)
        folds[order] = rounds.ravel()[: len(strata)]
        return folds
    sizes = np.bincount(groups)
    fold_of_group, loads = np.empty(len(sizes), np.int64), [(0, fold) for fold in range(n_folds)]
    for group in np.lexsort((random.random(len(sizes)), -sizes)):
        load, fold_of_group[group] = loads[0]
        heapq.heapreplace(loads, (load + sizes[group], loads[0][1]))
    return fold_of_group[groups]
