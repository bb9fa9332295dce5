"""The learned views. They err in different places, so their blend is better than any one."""

from typing import NamedTuple

import numpy as np

from knearest.tables.embedding import Embedding
from knearest.tables.space import Space
from knearest.tuning.descent import descend
from knearest.tuning.examples import Examples
from knearest.tuning.features import Features
from knearest.tuning.linear import leading_directions, ridge
from knearest.tuning.trial import Candidate
from knearest.tuning.warps import Warps

GUIDE_AXES = 15  # at most, for a linear model's class scores


class Plan(NamedTuple):
    """How one view is learned. A guided view has a ridge regression's prediction among its coordinates."""

    name: str
    guided: bool
    bent: bool  # whether the regression may bend each number into a curve
    # The part of the rows among which each round lists neighbours. A fresh sample costs less, and keeps the metric from
    # fitting the noise in one set of neighbours; the finer detail of a numeric target needs more of them.
    # 0 where the view does not help with such a target.
    sampled_classes: float
    sampled_numbers: float

    def sampled(self, examples: Examples) -> float:
        return self.sampled_classes if examples.n_classes else self.sampled_numbers


PLANS = (  # the slowest first, since they run side by side
    Plan("curved", guided=True, bent=True, sampled_classes=0.3, sampled_numbers=1.0),
    Plan("linear", guided=True, bent=False, sampled_classes=0.3, sampled_numbers=0.5),
    Plan("columns", guided=False, bent=False, sampled_classes=0.0, sampled_numbers=1.0),
)


def learn_view(features: Features, scale: str, plan: Plan, seed: int, widest: int, threads: int) -> Candidate:
    """Of the axes that it learns, the view keeps the `widest` along which rows differ most."""
    examples, n_rows, n_anchors = features.examples, features.examples.n_rows, features.n_anchors
    linear = ridge(features, plan.bent) if plan.guided else None
    family = Warps(features, scale, linear and leading_directions(linear, n_rows, GUIDE_AXES))
    residuals = features.outputs[features.row_of_site, 0] - (0 if linear is None else linear.values[:, 0])
    parameters = descend(family, examples, n_anchors, residuals, plan.sampled(examples), seed, threads)

    # An anchor as a query lies where it does as a row, but for what its own target added to the fitted axes.
    space, anchors = Space(family.embedding(parameters), "manhattan", learned=True), examples.matrix[:n_anchors]
    as_row, as_query = (family.on(first + np.arange(n_anchors)).forward(parameters) for first in (0, n_rows))
    queries = space.coordinates(anchors) + (as_query - as_row)[:, : family.width]
    if space.embedding.n_unmixed > widest:
        space, queries = _narrowed(space, queries, widest)
    candidate = Candidate(plan.name, space, "learned" if scale == "auto" else scale, anchor_coordinates=queries)
    if linear is None or features.target is None:
        return candidate
    unit = features.target.deviation
    trend = Embedding.of(linear.terms, linear.mixing * unit)
    own_parts = (linear.values[:n_anchors, 0] - linear.values[n_rows:, 0]) * unit
    return candidate._replace(trend=trend, anchor_trends=trend.dense(anchors)[:, 0] - own_parts)


def _narrowed(space: Space, coordinates: np.ndarray, widest: int) -> tuple[Space, np.ndarray]:
    """Both, with only the `widest` unmixed axes along which the coordinates differ most."""
    n_unmixed = space.embedding.n_unmixed
    spreads = np.abs(coordinates - np.median(coordinates, axis=0)).mean(axis=0)[:n_unmixed]
    kept = np.isin(np.arange(n_unmixed), np.argsort(-spreads, kind="stable")[:widest])
    return space._replace(embedding=space.embedding.keeping(kept)), np.delete(coordinates, np.flatnonzero(~kept), 1)
