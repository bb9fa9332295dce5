"""Sets the terms on which views are scored: which rows, which values of k, which weightings and which score."""

import math
from typing import NamedTuple

import numpy as np

from knearest.tables.embedding import Embedding
from knearest.tables.space import Space
from knearest.tuning.examples import Examples
from knearest.tuning.settings import SCORINGS, Settings
from knearest.voting.weightings import WEIGHTINGS

# Tuning looks at a sample, so its time stops growing with the table. Prediction uses every row.
MOST_ROWS, MOST_VALUES, MOST_ANCHORS = 30_000, 4_000_000, 3000
FEWEST_POINTS = 8  # with fewer distinct rows there is nothing to learn a metric from
LARGEST_K = 2**62
LEARNED_KS = (3, 6, 12, 24, 48, 96)
TEXTBOOK_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31, 45, 65, 95)


class Trial(NamedTuple):
    """What every view is scored on. The anchors are the first rows of `examples`, each predicted from the rest."""

    examples: Examples
    n_anchors: int
    own_masses: np.ndarray  # (rows,): the weight of one copy of each row
    ks: np.ndarray
    weightings: tuple[str, ...]
    scoring: str
    learns: bool  # whether the metric is to be learned
    # Whether an anchor's exact matches are left out with it. Then k and the weighting serve new points, whatever the
    # duplicates or weights, and the boost serves the rest.
    matches_apart: bool
    weight_unit: float  # the weights of `examples` are in this unit


class Candidate(NamedTuple):
    """A view before its vote is chosen."""

    name: str
    space: Space
    scale: str
    trend: Embedding | None = None
    # Where a view is fitted to the targets: each anchor's coordinates and trend, as fitted without its own.
    anchor_coordinates: np.ndarray | None = None
    anchor_trends: np.ndarray | None = None


def plan_trial(everything: Examples, settings: Settings) -> Trial:
    most = max(MOST_ANCHORS, min(MOST_ROWS, MOST_VALUES // len(everything.n_levels)))
    counted = bool((everything.weights == np.floor(everything.weights)).all())
    examples = everything.merged(most) if counted else everything.sample(most)
    point_masses = np.bincount(examples.point_numbers(), examples.weights)
    typical = float(np.quantile(point_masses, 0.5, method="lower"))
    # Weights may come in any unit, unless k is given as a number: then they count rows.
    weight_unit = 1.0 if isinstance(settings.n_neighbors, int) else min(typical, 1.0)
    examples = examples._replace(weights=examples.weights / weight_unit)

    varied = len(point_masses) >= FEWEST_POINTS
    learns, matches_apart = varied and settings.metric == "auto", varied and settings.weights == "auto"
    weightings = ("exponential",) if learns else tuple(WEIGHTINGS)  # a metric is learned for that vote
    if settings.weights != "auto":
        weightings = (settings.weights,)
    if (k := settings.pinned_k(everything.weights.sum() / weight_unit)) is not None:
        ks = np.array([min(k, LARGEST_K)])
    else:
        # Where rows repeat or weigh more than 1, k must grow for as many distinct rows to vote.
        stride, highest = math.ceil(typical / weight_unit), max(1, int(examples.weights.sum() / 2))
        ks = np.unique([min(step * stride, highest, LARGEST_K) for step in (LEARNED_KS if learns else TEXTBOOK_KS)])
    scoring = settings.scoring
    if scoring == "auto":
        scoring = SCORINGS["classification" if examples.n_classes else "regression"][0]
    own_masses = np.ones(examples.n_rows) if counted else examples.weights
    n_anchors = min(examples.n_rows, MOST_ANCHORS)
    return Trial(examples, n_anchors, own_masses, ks, weightings, scoring, learns, matches_apart, weight_unit)
