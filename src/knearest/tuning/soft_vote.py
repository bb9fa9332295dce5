"""A vote whose loss has a gradient in the coordinates, as in neighbourhood components analysis.

Each anchor is predicted by its listed neighbours, weighted by mass times exp(-Manhattan distance).
"""

from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import kernel, step
from knearest.compiled.memory import load, store
from knearest.compiled.vector import magnitude, maximum, splat, total, where

LANES = 16  # coordinates and lists are padded with zeros to a multiple of this
NEGLIGIBLE = 1e-5  # of an anchor's pull on a neighbour, relative to the loss's own scale

F32 = np.float32


class Lists(NamedTuple):
    """The anchors are the first rows of the coordinates. All but `neighbors` are float32."""

    neighbors: np.ndarray  # int32 (anchors, listed): rows of the coordinates
    masses: np.ndarray  # (anchors, listed); 0 for a neighbour without a vote
    values: np.ndarray  # (anchors, listed): its target less the anchor's, or its share of the anchor's class
    importance: np.ndarray  # (anchors,)


@step
def _decay(gaps: Any) -> Any:
    """Nearly exp(-gap): (1 - gap/128) to the power 128, which rounds alike on every processor."""
    power = maximum(F32(1) - gaps * F32(1 / 128), F32(0.75))
    for _ in range(7):
        power = power * power
    return power


@kernel
def soft_vote_loss(
    coordinates: np.ndarray,
    lists: Lists,
    classify: bool,
    softness: float,
    distances: np.ndarray,
    votes: np.ndarray,
    gradient: np.ndarray,
) -> float:
    """The summed loss; its gradient is added to `gradient`. `distances` and `votes` are scratch, (listed,).

    The loss is -log(share + softness) for a class, and for a number is squared up to an error of `softness` and
    linear beyond, so that neither a wrong label nor an outlier can bend the metric far.
    """
    width, listed, loss = coordinates.shape[1], lists.neighbors.shape[1], 0.0
    zeros = splat(F32(0), LANES)
    for i in range(len(lists.neighbors)):
        if lists.importance[i] == 0:
            continue
        nearest = F32(np.inf)
        for j in range(listed):
            other, sums = lists.neighbors[i, j] * width, zeros
            for c in range(0, width, LANES):
                sums += magnitude(load(coordinates, i * width + c, LANES) - load(coordinates, other + c, LANES))
            distance = distances[j] = total(sums)
            if distance < nearest and lists.masses[i, j] > 0:
                nearest = distance

        cast, weighted = zeros, zeros
        for j in range(0, listed, LANES):
            gaps = maximum(load(distances, j, LANES) - nearest, F32(0))
            vote = _decay(gaps) * load(lists.masses, i * listed + j, LANES)
            store(votes, j, vote)
            cast, weighted = cast + vote, weighted + vote * load(lists.values, i * listed + j, LANES)
        if not total(cast) > 0:
            continue
        mean = total(weighted) / total(cast)
        if classify:
            loss -= lists.importance[i] * np.log(mean + softness)
            slope, least = -1 / (mean + softness), NEGLIGIBLE
        else:
            stretch = np.sqrt(1 + (mean / softness) ** 2)
            loss += lists.importance[i] * 2 * softness**2 * (stretch - 1)
            slope, least = 2 * mean / stretch, NEGLIGIBLE * softness**2

        rate = F32(slope * lists.importance[i] / total(cast))
        for j in range(listed):
            pull = rate * votes[j] * (mean - lists.values[i, j])  # the loss's slope along this distance
            if -least < pull < least:
                continue
            other = lists.neighbors[i, j] * width
            pulls = splat(pull, LANES)
            for c in range(0, width, LANES):
                differences = load(coordinates, i * width + c, LANES) - load(coordinates, other + c, LANES)
                change = where(differences > F32(0), pulls, where(differences < F32(0), zeros - pulls, zeros))
                store(gradient, i * width + c, load(gradient, i * width + c, LANES) + change)
                store(gradient, other + c, load(gradient, other + c, LANES) - change)
    return loss


def padded(count: int) -> int:
    return -(-count // LANES) * LANES
