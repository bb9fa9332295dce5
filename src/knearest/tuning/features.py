"""What the learned views are built from: each field's distribution or levels, and linear models of the target."""

from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from knearest.tables.distribution import Distribution
from knearest.tables.embedding import Embedding, Term, curve, entries_of, gap_mark, lookup
from knearest.tables.textbook import level_ends, scaled, unit_curve
from knearest.tuning.examples import Examples, shuffled

COMMON_LEVELS = 32  # of a category have a place of their own; rarer ones differ only by their mean target
PRIOR_ROWS = 5.0  # pull a level's mean target toward the overall mean
MEAN_AXES = 3  # for a category's mean class
MOST_OUTPUTS = 32  # more classes than this are coded by random signs
RANK_PIECES = 16
RAMPS = 4
FEWEST_FIELDS = 128  # are kept of a very wide table
RAW_RANGE = 1e25  # unscaled numbers whose spread lies beyond this, or below its inverse, get a common unit


class LevelMeans(NamedTuple):
    """A category's mean target, as terms of one axis each, and their (rows, terms) values."""

    terms: list[Term]
    values: np.ndarray
    left_out: np.ndarray  # each without the row's own target, which tuning would otherwise trust far too much


class Features:
    """`examples` are the sample that is tuned on; `everything` gives the means of a category's levels.

    Site i is example i as a neighbour. Site `n_rows + i` is anchor i as a query, for which whatever is fitted to the
    target is fitted without its own.
    """

    def __init__(self, examples: Examples, n_anchors: int, everything: Examples) -> None:
        self.examples, self.n_anchors, self.everything = examples, n_anchors, everything
        self.row_of_site = np.r_[np.arange(examples.n_rows), np.arange(n_anchors)]
        self.weights = examples.votes / examples.votes.mean()
        self.target = None if examples.n_classes else Distribution.of(examples.targets, examples.weights)
        self.outputs = self._outputs(examples)
        self.fields = self._promising_fields()
        self.distributions = {
            field: Distribution.of(examples.matrix[:, field], examples.weights).fenced()
            for field in self.fields
            if not examples.n_levels[field]
        }
        self.common = {field: self._common(field) for field in self.fields if examples.n_levels[field]}
        self.level_means = {
            field: means
            for field, common in self.common.items()
            if len(common) > 2 and (means := self._level_means(field)).terms
        }

    def standard(self, field: int, scale: str) -> Term:
        """A number in one of the textbook scalings; ranks are given unit variance."""
        distribution = self.distributions[field]
        if scale == "none" and distribution.span:  # centred, or single precision would blur timestamps
            ends = distribution.values[[0, -1]]
            return curve(field, ends, (ends - distribution.median) / self._raw_unit, 0.0)
        term = scaled(field, distribution, scale, RANK_PIECES)
        if scale != "quantile" or len(distribution.values) == 1:
            return term
        ranks = distribution.ranked
        return term._replace(heights=(term.heights - ranks.mean) / ranks.deviation)

    def basis(self, bent: bool) -> tuple[list[Term], np.ndarray]:
        """Standardized numbers, marks for gaps and one-hot categories: the terms, and their (rows, axes) values.

        With `bent`, a number gives its rank and a few ramps, of which a linear model can make a curve. Either way it
        stays level beyond the training range, so that a wild value cannot carry a prediction away.
        """
        terms = []
        for field, distribution in self.distributions.items():
            if bent and len(distribution.values) > 2:
                terms.append(self.standard(field, "quantile"))
                for ends in pairwise(distribution.values[distribution.knots(RAMPS)]):
                    terms.append(unit_curve(field, ends, (0.0, 1.0), distribution.median))
            else:
                terms.append(level_ends(self.standard(field, "standard")))
            if distribution.has_gaps:
                terms.append(gap_mark(field, 2.0))
        for field, common in self.common.items():
            size, marked = self.examples.n_levels[field] + 2, common if len(common) > 2 else common[:1]
            heights, axes = np.zeros(size), np.zeros(size, np.int32)
            heights[marked], axes[marked] = 1.4 if len(marked) > 1 else 2.0, np.arange(len(marked))
            terms.append(lookup(field, heights, axes))
        values = [Embedding.of(terms).dense(self.examples.matrix)]
        for field, means in self.level_means.items():
            if len(self.common[field]) == COMMON_LEVELS:
                terms += means.terms
                values.append(means.left_out)
        return terms, np.hstack(values)

    @cached_property
    def _raw_unit(self) -> float:
        """One unit for all unscaled numbers: 1, unless single precision could not hold them."""
        widest = max(distribution.span for distribution in self.distributions.values())
        return 1.0 if 1 / RAW_RANGE < widest < RAW_RANGE else widest

    @cached_property
    def _class_codes(self) -> np.ndarray:
        n_classes = self.examples.n_classes
        if n_classes <= MOST_OUTPUTS:
            return np.eye(n_classes)
        return (shuffled(n_classes * MOST_OUTPUTS) % 2 - 0.5).reshape(n_classes, MOST_OUTPUTS)

    def _outputs(self, examples: Examples) -> np.ndarray:
        """The targets as (rows, outputs) numbers: standardized, or a code for each class."""
        if self.target is None:
            return self._class_codes[examples.targets]
        return ((examples.targets - self.target.mean) / (self.target.deviation or 1.0))[:, None]

    def _promising_fields(self) -> list[int]:
        """All fields; or, where they far outnumber the rows, the categories and the numbers that follow the target."""
        matrix, most = self.examples.matrix, max(FEWEST_FIELDS, self.examples.n_rows // 2)
        if matrix.shape[1] <= 2 * most:
            return list(range(matrix.shape[1]))
        from scipy.stats import rankdata

        ranks = rankdata(np.nan_to_num(matrix, nan=np.inf), axis=0) - (len(matrix) + 1) / 2
        correlations = (self.outputs - self.outputs.mean(axis=0)).T @ ranks / (np.linalg.norm(ranks, axis=0) + 1e-9)
        strengths = np.where(self.examples.n_levels, np.inf, np.square(correlations).sum(axis=0))
        return np.flatnonzero(strengths >= np.sort(strengths)[-most]).tolist()

    def _common(self, field: int) -> np.ndarray:
        """The look-up entries of the commonest levels, a gap being a level too."""
        masses = np.bincount(entries_of(self.examples.matrix[:, field]), self.examples.weights)
        return np.argsort(-masses, kind="stable")[: min(COMMON_LEVELS, np.count_nonzero(masses))]

    def _level_means(self, field: int) -> LevelMeans:
        """Each level's smoothed mean output, along the directions in which the levels differ most."""
        source, size = self.everything, self.examples.n_levels[field] + 2
        entries, unit = entries_of(source.matrix[:, field]), self.examples.votes.mean()
        votes = source.votes / unit
        if self.target is None:
            sums = np.column_stack(
                [np.bincount(entries, votes * code[source.targets], size) for code in self._class_codes.T]
            )
        else:
            sums = np.bincount(entries, votes * self._outputs(source)[:, 0], size)[:, None]
        masses = np.bincount(entries, votes, size)[:, None]
        overall = sums.sum(axis=0) / masses.sum()
        sums -= masses * overall
        means = sums / (masses + PRIOR_ROWS)

        variances, directions = np.linalg.eigh(means.T @ (means * masses) / masses.sum())
        kept = min(MEAN_AXES, np.count_nonzero(variances > 1e-9 * max(variances[-1], 1e-6)))
        directions = directions[:, ::-1][:, :kept] / np.sqrt(variances[::-1][:kept].sum() or 1.0)

        own, weights = entries_of(self.examples.matrix[:, field]), self.weights[:, None]
        left_out = (sums[own] - weights * (self.outputs - overall)) / (masses[own] - weights + PRIOR_ROWS)
        terms = [lookup(field, heights) for heights in (means @ directions).T]
        return LevelMeans(terms, means[own] @ directions, left_out @ directions)
