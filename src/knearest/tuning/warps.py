"""A Manhattan distance in which each column has a learned weight, and each number a learned increasing curve."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from knearest.compiled.jit import kernel
from knearest.tables.embedding import FARTHEST, Embedding, Places, Term, curve, gap_mark, within
from knearest.tables.textbook import hamming, level_ends
from knearest.tuning.features import Features
from knearest.tuning.linear import Linear
from knearest.tuning.soft_vote import padded

PIECES = 16
COLUMN_DEVIATION = 0.58  # of the prior on the log of a column's weight
PIECE_DEVIATION = 0.58  # of the prior on the log of one piece's slope, or one level's weight
SMOOTHNESS = 1.0  # in pieces: the prior ties the slopes of pieces that are this near


class Layer(NamedTuple):
    forward: Callable[[np.ndarray], np.ndarray]  # parameters to padded float32 coordinates
    backward: Callable[[np.ndarray, np.ndarray], np.ndarray]  # parameters and the coordinates' gradient, to their own


@kernel
def _place(places: Places, heights: np.ndarray, axes: np.ndarray, coordinates: np.ndarray) -> None:
    for i in range(len(coordinates)):
        for t in range(places.entries.shape[1]):
            entry = places.entries[i, t]
            rise = heights[entry + 1] - heights[entry]
            coordinates[i, axes[entry]] = within(heights[entry] + places.fractions[i, t] * rise, FARTHEST)


@kernel
def _collect(places: Places, axes: np.ndarray, pulls: np.ndarray, totals: np.ndarray) -> None:
    """The transpose of `_place`: the gradient in the heights."""
    for i in range(len(pulls)):
        for t in range(places.entries.shape[1]):
            entry = places.entries[i, t]
            pull = pulls[i, axes[entry]]
            totals[entry] += pull - pull * places.fractions[i, t]
            totals[entry + 1] += pull * places.fractions[i, t]


class Warps:
    """The heights of all terms, and the weights of the fitted axes, are a fixed linear map of positive `sizes`.

    A size is the rise of one piece of a curve, or the weight of a level or an axis. Its log is the sum of the scale,
    its column's parameter and its own, so the prior holds a column's curve near its first shape.
    The first parameter is the scale's.
    """

    def __init__(self, features: Features, scale: str, guide: Linear | None) -> None:
        self.features, self.guide = features, guide
        # One block a column parameter: the map from its sizes to its heights, and whether they lie along a curve.
        self._blocks: list[tuple[np.ndarray, np.ndarray, bool]] = []
        self.terms: list[Term] = []
        self._n_heights = 0
        for field in features.distributions:
            self._add_number(field, scale)
        for field in features.common:
            self._add_category(field)
        self._template = Embedding.of(self.terms)
        self._places = self._template.locate(features.examples.matrix)[0]

        fitted = [
            (np.vstack([means.values, means.left_out[: features.n_anchors]]), 0.5)
            for means in features.level_means.values()
        ]
        if guide is not None and guide.values.shape[1]:
            fitted.append((guide.values, max(1.0, np.sqrt(len(features.fields) / guide.values.shape[1]))))
        for values, weight in fitted:
            self._add_block(np.arange(values.shape[1]), weight * np.eye(values.shape[1]), values.shape[1])
        self._fitted = np.hstack([np.empty((len(features.row_of_site), 0))] + [v for v, _ in fitted], dtype=np.float32)
        self.width = self._template.n_axes + self._fitted.shape[1]
        self._assemble()

    def on(self, sites: np.ndarray) -> Layer:
        """The coordinates of some sites, as a function of the parameters."""
        rows, fitted = self.features.row_of_site[sites], self._fitted[sites]
        places = Places(self._places.entries[rows], self._places.fractions[rows])
        axes, n_axes = self._template.terms.axes, self._template.n_axes

        def forward(parameters: np.ndarray) -> np.ndarray:
            heights, coordinates = self._heights(parameters), np.zeros((len(sites), padded(self.width)), np.float32)
            _place(places, heights, axes, coordinates)
            coordinates[:, n_axes : self.width] = fitted * heights[len(axes) : -1].astype(np.float32)
            return coordinates

        def backward(parameters: np.ndarray, pulls: np.ndarray) -> np.ndarray:
            totals = np.zeros(self._n_heights + 1)
            _collect(places, axes, pulls, totals)
            totals[len(axes) : -1] = np.einsum("ij,ij->j", pulls[:, n_axes : self.width], fitted)
            return self._to_logs_transposed @ ((self._to_heights_transposed @ totals) * self._sizes(parameters))

        return Layer(forward, backward)

    def embedding(self, parameters: np.ndarray) -> Embedding:
        heights, starts = self._heights(parameters), self._template.terms.starts
        terms = [
            term._replace(heights=heights[start:stop])
            for term, start, stop in zip(self.terms, starts, starts[1:], strict=False)
        ]
        means = [term for encoded in self.features.level_means.values() for term in encoded.terms]
        weights = heights[starts[-1] : -1]
        terms += [term._replace(heights=term.heights * weight) for term, weight in zip(means, weights, strict=False)]
        if self.guide is None or len(weights) == len(means):
            return Embedding.of(terms)
        return Embedding.of(terms + self.guide.terms, self.guide.mixing * weights[len(means) :])

    def _sizes(self, parameters: np.ndarray) -> np.ndarray:
        return np.exp((self._to_logs @ parameters).clip(-25, 25))

    def _heights(self, parameters: np.ndarray) -> np.ndarray:
        """With one spare 0 at the end, since `_place` reads the entry after each."""
        return self._to_heights @ self._sizes(parameters)

    def _add_block(
        self, entries: np.ndarray, to_heights: np.ndarray, n_entries: int, along_curve: bool = False
    ) -> None:
        self._blocks.append((self._n_heights + entries, to_heights, along_curve))
        self._n_heights += n_entries

    def _add_number(self, field: int, scale: str) -> None:
        distribution = self.features.distributions[field]
        if scale != "auto" or len(distribution.values) == 1:
            self._add_whole(self.features.standard(field, "standard" if scale == "auto" else scale))
        else:
            chosen = distribution.knots(PIECES)
            knots, ranks = distribution.values[chosen], distribution.ranked
            # Start halfway between standard and rank scaling, which tames long tails but keeps real gaps.
            rises = np.sqrt(np.diff(knots) / distribution.deviation * np.diff(ranks.values[chosen]) / ranks.deviation)
            rises *= 0.5 if len(knots) == 2 else 1.0
            climbed = ((np.r_[distribution.median, knots][:, None] - knots[:-1]) / np.diff(knots)).clip(0, 1)
            climbed -= climbed[0]  # the median lies at 0, where single precision is finest
            term = curve(field, knots, np.zeros(len(knots)), 0.0)
            if distribution.is_fenced:
                term, climbed = level_ends(term), np.vstack([climbed[:2], climbed[1:], climbed[-1:]])
            self.terms.append(term)
            self._add_block(np.arange(len(climbed)), climbed * rises, len(climbed), along_curve=True)
        if distribution.has_gaps:
            self._add_whole(gap_mark(field, 1.0))

    def _add_whole(self, term: Term) -> None:
        self.terms.append(term)
        self._add_block(np.arange(len(term.heights)), term.heights[:, None], len(term.heights))

    def _add_category(self, field: int) -> None:
        common = self.features.common[field]
        n_entries = self.features.examples.n_levels[field] + 2
        term = hamming(field, common, n_entries, 0.5 if len(common) <= 2 else 0.35)
        self.terms.append(term)
        self._add_block(common, np.diag(term.heights[common]), len(term.heights))

    def _assemble(self) -> None:
        from scipy.sparse import csr_array

        to_heights, to_logs, n_sizes, n_parameters = [], [], 0, 1
        for entries, block, along_curve in self._blocks:
            own = np.arange(block.shape[1])
            ties = np.exp(-0.5 * np.square((own[:, None] - own) / SMOOTHNESS)) if along_curve else np.eye(len(own))
            logs = np.ones((len(own), len(own) + 2))
            logs[:, 1], logs[:, 2:] = COLUMN_DEVIATION, PIECE_DEVIATION * ties / np.linalg.norm(ties, axis=1)[:, None]
            to_heights.append(_entries(block, entries, n_sizes + own))
            to_logs.append(_entries(logs, n_sizes + own, np.r_[0, n_parameters : n_parameters + 1 + len(own)]))
            n_sizes, n_parameters = n_sizes + len(own), n_parameters + 1 + len(own)

        def matrix(parts: list[tuple[np.ndarray, ...]], shape: tuple[int, int]) -> csr_array:
            values, rows, columns = map(np.concatenate, zip(*parts, strict=True))
            return csr_array((values, (rows, columns)), shape)

        self.n_parameters = n_parameters
        self._to_heights = matrix(to_heights, (self._n_heights + 1, n_sizes))
        self._to_logs = matrix(to_logs, (n_sizes, n_parameters))
        self._to_heights_transposed, self._to_logs_transposed = self._to_heights.T, self._to_logs.T


def _entries(block: np.ndarray, rows: np.ndarray, columns: np.ndarray) -> tuple[np.ndarray, ...]:
    """The values that are not zero, with their places in a larger matrix."""
    i, j = block.nonzero()
    return block[i, j], rows[i], columns[j]
