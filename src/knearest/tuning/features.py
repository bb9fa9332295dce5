"""What the learned views are built from: each field's distribution or levels, and linear models of the target."""

from functools import cached_property
from typing import NamedTuple

import numpy as np

from knearest.tables.distribution import Distribution
from knearest.tables.embedding import Embedding, Term, entries_of, gap_mark, lookup
from knearest.tables.textbook import level_ends, scaled
from knearest.tuning.examples import Examples, shuffled

COMMON_LEVELS = 32  # of a category have a place of their own; rarer ones differ only by their mean target
PRIOR_ROWS = 5.0  # pull a level's mean target toward the overall mean
MEAN_AXES = 3  # for a category's mean class
MOST_OUTPUTS = 32  # more classes than this are coded by random signs
RANK_PIECES = 16


class Encoded(NamedTuple):
    """Terms of one axis each that were fitted to the target, and their values (sites, terms).

    Site i is example i. Site `n_rows + i` is anchor i as a query: its values are fitted without its own target, or
    tuning would trust them far too much.
    """

    terms: list[Term]
    values: np.ndarray


class Features:
    """`examples` are the sample that is tuned on; `everything` gives the means of a category's levels."""

    def __init__(self, examples: Examples, n_anchors: int, everything: Examples) -> None:
        self.examples, self.n_anchors, self.everything = examples, n_anchors, everything
        self.row_of_site = np.r_[np.arange(examples.n_rows), np.arange(n_anchors)]
        self.weights = examples.votes / examples.votes.mean()
        self.distributions = {
            field: Distribution.of(examples.matrix[:, field], examples.weights)
            for field, levels in enumerate(examples.n_levels)
            if not levels
        }
        self.target = None if examples.n_classes else Distribution.of(examples.targets, examples.weights)
        self.outputs = self._outputs(examples)
        self.common = {field: self._common(field) for field, levels in enumerate(examples.n_levels) if levels}
        self.level_means = {
            field: means
            for field, common in self.common.items()
            if len(common) > 2 and (means := self._level_means(field)).terms
        }

    def standard(self, field: int, scale: str) -> Term:
        """A number in one of the textbook scalings, made to have about unit variance."""
        distribution = self.distributions[field]
        term = scaled(field, distribution, scale, RANK_PIECES)
        if scale != "quantile" or len(distribution.values) == 1:
            return term
        ranks = distribution._replace(values=distribution.ranks)
        return term._replace(heights=(term.heights - ranks.mean) / ranks.deviation)

    def basis(self, scales: tuple[str, ...], bounded: bool = False) -> tuple[list[Term], np.ndarray]:
        """Numbers in each of `scales`, marks for gaps, and one-hot categories: the terms, and their values by site.

        With `bounded`, a number beyond the training range counts as the end of that range.
        """
        terms = []
        for field, distribution in self.distributions.items():
            for scale in scales[: 1 if len(distribution.values) <= 2 else None]:
                term = self.standard(field, scale)
                terms.append(level_ends(term) if bounded and scale not in ("quantile", "none") else term)
            if distribution.has_gaps:
                terms.append(gap_mark(field, 2.0))
        for field, common in self.common.items():
            heights, axes = (
                np.zeros(self.examples.n_levels[field] + 2),
                np.zeros(self.examples.n_levels[field] + 2, int),
            )
            common = common if len(common) > 2 else common[:1]
            heights[common], axes[common] = 1.4 if len(common) > 1 else 2.0, np.arange(len(common))
            terms.append(lookup(field, heights, axes))
        values = [Embedding.of(terms).dense(self.examples.matrix)[self.row_of_site]]
        for field, means in self.level_means.items():
            if len(self.common[field]) == COMMON_LEVELS:
                terms += means.terms
                values.append(means.values)
        return terms, np.hstack(values)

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

    def _common(self, field: int) -> np.ndarray:
        """The look-up entries of the commonest levels, a gap being a level too."""
        masses = np.bincount(entries_of(self.examples.matrix[:, field]), self.examples.weights)
        return np.argsort(-masses, kind="stable")[: min(COMMON_LEVELS, np.count_nonzero(masses))]

    def _level_means(self, field: int) -> Encoded:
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

        own = entries_of(self.examples.matrix[:, field])
        anchors, weights = own[: self.n_anchors], self.weights[: self.n_anchors, None]
        others = sums[anchors] - weights * (self.outputs[: self.n_anchors] - overall)
        values = np.vstack([means[own], others / (masses[anchors] - weights + PRIOR_ROWS)]) @ directions
        return Encoded([lookup(field, heights) for heights in (means @ directions).T], values)
