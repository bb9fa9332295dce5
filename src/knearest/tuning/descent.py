"""Learns a metric's parameters: list each anchor's neighbours, descend the soft vote's loss, and list them again."""

from collections.abc import Callable

import numpy as np

from knearest.compiled.stopping import checkpoint
from knearest.search.index import Index
from knearest.tuning.examples import Examples, shuffled
from knearest.tuning.soft_vote import Lists, padded, soft_vote_loss
from knearest.tuning.warps import Layer, Warps

STEPS = (6, 6, 6)  # of L-BFGS, after each listing
LISTED = 64
MOST_SAMPLED = 6000
FIRST_SPREAD = 6.0  # the first scale makes the last listed neighbour this much farther than the first
PRIOR_BEND = 0.55  # the prior is normal up to here and Laplace beyond, so that a few columns or thresholds can dominate
LABEL_SOFTNESS = 0.02
OUTLIER_ERRORS = 2.0  # a regression's loss turns linear at this many typical errors


def descend(
    family: Warps, examples: Examples, n_anchors: int, residuals: np.ndarray, sampled: float, seed: int, threads: int
) -> np.ndarray:
    """The parameters that best predict the first `n_anchors` examples from a `sampled` part of the others.

    A regression's `residuals` are by site.
    """
    from scipy.optimize import minimize

    _, firsts, point_of_row = np.unique(examples.hashes, return_index=True, return_inverse=True)
    parameters = np.zeros(family.n_parameters)
    n_sampled = min(len(firsts), MOST_SAMPLED, max(LISTED, round(sampled * len(firsts))))
    for turn, steps in enumerate(STEPS):
        points = shuffled(len(firsts), seed=2 + turn + 16 * seed)[:n_sampled]
        layer = family.on(np.r_[examples.n_rows + np.arange(n_anchors), firsts[points]])
        coordinates = layer.forward(parameters)[:, : family.width]
        index = Index(coordinates[n_anchors:], "manhattan", n_jobs=threads)
        distances, found = index.search(coordinates[:n_anchors], min(LISTED, n_sampled))
        if turn == 0:
            parameters[0] = np.log(FIRST_SPREAD / max(np.mean(distances[:, -1] - distances[:, 0]), 1e-3))
        lists = _lists(examples, point_of_row, points, found, residuals)
        objective = _objective(layer, lists, bool(examples.n_classes))
        options = {"maxiter": steps, "maxfun": steps + 2, "maxls": 4, "ftol": 1e-5}
        parameters = minimize(objective, parameters, jac=True, method="L-BFGS-B", options=options).x
    return parameters


def _lists(
    examples: Examples, point_of_row: np.ndarray, points: np.ndarray, found: np.ndarray, residuals: np.ndarray
) -> Lists:
    n_anchors, votes, listed = len(found), examples.votes, points[found]
    masses = np.bincount(point_of_row, votes)
    divisors = np.where(masses > 0, masses, 1.0)
    if examples.n_classes:
        values = _class_masses(examples, point_of_row, listed, examples.targets[:n_anchors, None]) / divisors[listed]
    else:
        means = np.bincount(point_of_row, votes * residuals[: examples.n_rows]) / divisors
        values = means[listed] - residuals[examples.n_rows :, None]
    # A row's copies are at distance 0 under every metric, so they teach nothing.
    masses = (masses / masses.mean())[listed] * (listed != point_of_row[:n_anchors, None])
    importance = votes[:n_anchors] / (votes[:n_anchors].mean() or 1.0)

    def widened(part: np.ndarray, dtype: type) -> np.ndarray:
        wide: np.ndarray = np.zeros((n_anchors, padded(found.shape[1])), dtype)
        wide[:, : found.shape[1]] = part
        return wide

    neighbors = widened(found + n_anchors, np.int32)
    return Lists(neighbors, widened(masses, np.float32), widened(values, np.float32), importance.astype(np.float32))


def _class_masses(examples: Examples, point_of_row: np.ndarray, points: np.ndarray, codes: np.ndarray) -> np.ndarray:
    """The mass of class `codes` at `points`."""
    keys, n_points = point_of_row * examples.n_classes + examples.targets, point_of_row.max() + 1
    wanted = points * examples.n_classes + codes
    if n_points * examples.n_classes <= 2**22:
        return np.bincount(keys, examples.votes, n_points * examples.n_classes)[wanted]
    keys, which = np.unique(keys, return_inverse=True)
    places = np.searchsorted(keys, wanted).clip(max=len(keys) - 1)
    return np.bincount(which, examples.votes)[places] * (keys[places] == wanted)


def _objective(layer: Layer, lists: Lists, classify: bool) -> Callable[[np.ndarray], tuple[float, np.ndarray]]:
    """The negative log posterior, per anchor. The prior has a fixed strength, so it counts most on small tables."""
    n_anchors, listed = lists.neighbors.shape
    if classify:  # no metric changes the loss of an anchor whose neighbours all agree with it
        lists = lists._replace(importance=lists.importance * ((lists.values < 1) & (lists.masses > 0)).any(axis=1))
    scratch, softness = np.empty((2, listed), np.float32), LABEL_SOFTNESS
    if not classify:
        near = lists.masses[:, :10] > 0
        errors = (lists.values[:, :10] * near).sum(axis=1) / np.maximum(near.sum(axis=1), 1)
        softness = OUTLIER_ERRORS * max(float(np.sqrt(np.mean(np.square(errors)))), 1e-6)

    def objective(parameters: np.ndarray) -> tuple[float, np.ndarray]:
        checkpoint()
        coordinates = layer.forward(parameters)
        pulls = np.zeros_like(coordinates)
        loss = soft_vote_loss(coordinates, lists, classify, softness, scratch[0], scratch[1], pulls)
        gradient = layer.backward(parameters, pulls)
        if not classify:  # the likelihood of normal errors whose variance is unknown
            loss += 1e-9 * softness**2
            loss, gradient = n_anchors / 2 * np.log(loss), gradient * (n_anchors / 2 / loss)
        stretches = np.sqrt(1 + np.square(parameters[1:] / PRIOR_BEND))
        gradient[1:] += parameters[1:] / stretches
        return (loss + PRIOR_BEND**2 * (stretches - 1).sum()) / n_anchors, gradient / n_anchors

    return objective
