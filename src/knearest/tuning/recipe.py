"""What tuning decides. With the training rows, it is the whole model."""

from typing import NamedTuple

from knearest.tables.embedding import Embedding
from knearest.tables.space import Space
from knearest.tuning.scores import KScores


class View(NamedTuple):
    """One way to find neighbours and count their votes. A model's prediction is the mean of its views', by `share`."""

    name: str  # "textbook", or one of the learned views
    space: Space
    scale: str
    k: int
    weights: str
    boost: float  # multiplies the vote of an exact match
    share: float
    # For a regression: a linear model g. Each neighbour's target is moved by g(query) - g(neighbour) before the mean.
    trend: Embedding | None


class Recipe(NamedTuple):
    views: list[View]  # the largest share first
    scores: KScores  # of the first view
    weight_unit: float  # the weight that counts as one row toward k
    smoothing: float  # the part of each probability that is spread evenly over the classes
    typical_error: float  # of a regression; steadies the width of intervals
    far_distance: float  # in the first view, a query with no row this near is far
