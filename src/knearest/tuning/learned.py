"""The learned views. They err in different places, so their blend is better than any one."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knearest.tables.embedding import Embedding
from knearest.tables.space import Space
from knearest.tuning.descent import Schedule, descend
from knearest.tuning.features import Features
from knearest.tuning.linear import leading_directions, ridge
from knearest.tuning.warps import Warps

GUIDE_AXES = 15


class Candidate(NamedTuple):
    """A view before its vote is chosen. `queries` and `trends` are the anchors', fitted without their targets."""

    name: str
    space: Space
    scale: str
    queries: np.ndarray | None = None
    trend: Embedding | None = None
    trends: np.ndarray | None = None


def learners(features: Features, scale: str) -> list[Callable[[], Candidate]]:
    return [lambda: _warped(features, scale, True), lambda: _warped(features, scale, False)]


def _warped(features: Features, scale: str, guided: bool) -> Candidate:
    examples, n_rows = features.examples, features.examples.n_rows
    linear = ridge(features, ("standard", "quantile") if scale == "auto" else (scale,)) if guided else None
    residuals = features.outputs[features.row_of_site, 0] - (0 if linear is None else linear.values[:, 0])
    family = Warps(features, scale, linear and leading_directions(linear, n_rows, GUIDE_AXES))
    parameters = descend(
        family, examples, features.n_anchors, residuals, Schedule((6, 6, 6, 6), 0.3 if examples.n_classes else 1)
    )
    space = Space(family.embedding(parameters), "manhattan", learned=True)
    moves = family.on(np.r_[: features.n_anchors, n_rows : n_rows + features.n_anchors])[0](parameters)[
        :, : family.width
    ]
    queries = space.coordinates(examples.matrix[: features.n_anchors]) + (
        moves[features.n_anchors :] - moves[: features.n_anchors]
    )
    candidate = Candidate("guided" if guided else "columns", space, "learned" if scale == "auto" else scale, queries)
    if linear is None or features.target is None:
        return candidate
    unit = features.target.deviation
    trend = Embedding.of(linear.terms, linear.mixing * unit)
    moved = (linear.values[n_rows:, 0] - linear.values[: features.n_anchors, 0]) * unit
    return candidate._replace(trend=trend, trends=trend.dense(examples.matrix[: features.n_anchors])[:, 0] + moved)
