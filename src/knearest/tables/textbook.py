"""The usual scalings and encodings, for a metric that the user names."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from knearest.tables.distribution import Distribution
from knearest.tables.embedding import Embedding, Term, curve, gap_mark, lookup

SCALES = ("standard", "minmax", "robust", "quantile", "none")
QUANTILE_PIECES = 1000
NEGLIGIBLE = 1e-100  # of a field's span: as a unit, anything less would carry its ends out of range


def textbook_embedding(
    matrix: np.ndarray, weights: np.ndarray, n_levels: Sequence[int], metric: str, scale: str
) -> Embedding:
    """Scaled numbers and one-hot categories; for "gower", coordinates whose Manhattan distance is Gower's.

    `n_levels` is 0 for a numeric field. A gap in a number stands at the median, and is marked on an axis of its own.
    """
    gower, terms = metric == "gower", []
    for field, levels in enumerate(n_levels):
        if levels and gower:
            terms.append(hamming(field, np.arange(levels + 2), levels + 2, 0.5))
        elif levels:
            heights = np.r_[float(np.isnan(matrix[:, field]).any()), 0.0, np.ones(levels)]
            terms.append(lookup(field, heights, np.r_[levels * int(heights[0]), 0, np.arange(levels)]))
        else:
            distribution = Distribution.of(matrix[:, field], weights)
            terms.append(scaled(field, distribution, scale))
            if distribution.has_gaps:
                # Half of a unit range, or one deviation: about what two values differ by, on top of the median's error.
                terms.append(gap_mark(field, 0.5 if scale in ("minmax", "quantile") else 1.0))
    if gower:
        terms = [term._replace(heights=term.heights / len(n_levels)) for term in terms]
    return Embedding.of(terms)


def hamming(field: int, entries: np.ndarray, n_entries: int, height: float) -> Term:
    """Put `entries` at the corners of a cross-polytope, two to an axis, and all others at its centre.

    Any two corners are then `2 * height` apart in Manhattan distance, on half the axes that one-hot coding takes.
    """
    heights, axes, corners = np.zeros(n_entries), np.zeros(n_entries, np.int32), np.arange(len(entries))
    heights[entries], axes[entries] = np.where(corners % 2, -height, height), corners // 2
    return lookup(field, heights, axes)


def scaled(field: int, distribution: Distribution, scale: str, pieces: int = QUANTILE_PIECES) -> Term:
    """The curve of one of `SCALES`. A field that has a single value is only centred."""
    values, median = distribution.values, distribution.median
    if scale == "none":
        return curve(field, (0.0, 1.0), (0.0, 1.0), median)
    if len(values) == 1:
        reach = max(abs(median), 1.0)
        return curve(field, (median, median + reach), (0.0, reach), 0.0)
    if scale == "quantile":
        chosen = distribution.knots(pieces)
        knots, ranks = values[chosen], distribution.ranks[chosen]
        return unit_curve(field, knots, ranks, median)
    if scale == "standard":
        centre, unit = distribution.mean, distribution.deviation
    elif scale == "robust":
        middle_half = float(np.ptp(distribution.quantiles([0.25, 0.75])))
        centre, unit = median, middle_half if middle_half > NEGLIGIBLE * distribution.span else distribution.deviation
    else:
        centre, unit = values[0], distribution.span
    return curve(field, values[[0, -1]], (values[[0, -1]] - centre) / unit, (median - centre) / unit)


def unit_curve(field: int, knots: Any, heights: Any, median: float) -> Term:
    """A curve that climbs from 0 to 1 and is level beyond, with a gap at the height of the median."""
    gap = np.interp(median, knots, heights).clip(0, 1)  # between subnormal knots, its slope overflows
    return level_ends(curve(field, knots, heights, float(gap)))


def level_ends(term: Term) -> Term:
    """The same curve, but level beyond its first and last knots."""
    knots, heights = term.knots[1:], term.heights[1:]
    margin = max(-knots[0], knots[-1])
    knots = np.concatenate(([knots[0] - margin], knots, [knots[-1] + margin]))
    return curve(term.field, knots, np.concatenate((heights[:1], heights, heights[-1:])), term.heights[0])
