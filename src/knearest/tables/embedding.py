"""Maps a matrix of fields to coordinates. Every scaling, encoding and learned metric is one such map.

A map is a sum of terms. Each reads one field and puts a height on one axis: by a piecewise-linear curve for a number,
or by a look-up for a category. A matrix may then mix the last axes. A row's coordinates never depend on its batch.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from knearest.compiled.jit import fixed_kernel, step
from knearest.compiled.threads import run_spans

CHUNK_VALUES = 2**15  # keeps a chunk's scratch arrays in cache
FARTHEST = 1e30  # a curve runs on beyond its knots; this keeps a wild value within float32
NO_MIXING = np.empty((0, 0))


class Term(NamedTuple):
    """Entry 0 serves a gap. The rest are a curve's knots, or a look-up's unseen level and then each level."""

    field: int
    is_lookup: bool
    knots: np.ndarray
    heights: np.ndarray
    axes: np.ndarray  # counted from the term's first axis

    @property
    def n_axes(self) -> int:
        return int(self.axes.max()) + 1


def curve(field: int, knots: Any, heights: Any, gap: float) -> Term:
    """Heights at two or more increasing knots. The first and last pieces run on without end."""
    return Term(
        field,
        False,
        np.concatenate(([0.0], knots)),
        np.concatenate(([gap], heights)),
        np.zeros(len(knots) + 1, np.int32),
    )


def gap_mark(field: int, height: float) -> Term:
    """`height` in a gap, and 0 elsewhere."""
    return curve(field, (0.0, 1.0), (0.0, 0.0), height)


def lookup(field: int, heights: np.ndarray, axes: np.ndarray | None = None) -> Term:
    """A height and an axis for a gap, the unseen level, and each level, in that order."""
    return Term(
        field, True, np.zeros(len(heights)), heights, np.zeros(len(heights), np.int32) if axes is None else axes
    )


def entries_of(codes: np.ndarray) -> np.ndarray:
    """The look-up entry of each of a category's codes."""
    return np.where(np.isnan(codes), 0, codes + 2).astype(np.intp)


class Terms(NamedTuple):
    """Terms laid end to end: term t has the entries `starts[t]:starts[t + 1]`, and axes that no other term uses."""

    fields: np.ndarray  # int64 (terms,)
    is_lookup: np.ndarray  # bool (terms,)
    starts: np.ndarray  # int64 (terms + 1,)
    knots: np.ndarray  # float64 (entries,)
    heights: np.ndarray  # float64 (entries,)
    axes: np.ndarray  # int32 (entries,)


class Places(NamedTuple):
    """For each row and term, an entry, and how far the value lies from there toward the next."""

    entries: np.ndarray  # int32 (rows, terms)
    fractions: np.ndarray  # float64 (rows, terms)


@step
def within(value: float, limit: float) -> float:
    return limit if value > limit else -limit if value < -limit else value


@fixed_kernel
def _locate(matrix: np.ndarray, terms: Terms, places: Places, heights: np.ndarray) -> None:
    """Each value's place in each term, and the term's height there."""
    knots = terms.knots
    for i in range(len(matrix)):
        for t in range(len(terms.fields)):
            value, entry, fraction, rise = matrix[i, terms.fields[t]], terms.starts[t], 0.0, 0.0
            if value == value and terms.is_lookup[t]:
                entry += np.int64(value) + 2
            elif value == value:
                entry += 1
                pieces = terms.starts[t + 1] - entry - 1
                while pieces > 1:
                    half = pieces // 2
                    entry += half * (knots[entry + half] <= value)
                    pieces -= half
                fraction = within((value - knots[entry]) / (knots[entry + 1] - knots[entry]), 1e300)
                rise = terms.heights[entry + 1] - terms.heights[entry]
            places.entries[i, t] = entry
            places.fractions[i, t] = fraction
            heights[i, t] = fraction * rise + terms.heights[entry]


@fixed_kernel
def _spread(
    axes: np.ndarray, heights: np.ndarray, mixing: np.ndarray, farthest: float, coordinates: np.ndarray
) -> None:
    """Put heights on their axes in `coordinates`, which are zeros, and mix the last axes.

    Unlike BLAS, this product rounds a row alike in every batch, so that a copy lies at distance 0.
    """
    n_outputs = mixing.shape[1]
    n_unmixed = coordinates.shape[1] - n_outputs
    for i in range(len(coordinates)):
        for t in range(axes.shape[1]):
            axis, height = axes[i, t], within(heights[i, t], farthest)
            if axis < n_unmixed:
                coordinates[i, axis] = height
            elif height != 0:
                for output in range(n_outputs):
                    coordinates[i, n_unmixed + output] += height * mixing[axis - n_unmixed, output]
        for output in range(n_outputs):
            coordinates[i, n_unmixed + output] = within(coordinates[i, n_unmixed + output], farthest)


class Embedding(NamedTuple):
    """Terms, and a matrix (axes, outputs) that replaces their last axes with its outputs."""

    terms: Terms
    mixing: np.ndarray = NO_MIXING

    @classmethod
    def of(cls, terms: Sequence[Term], mixing: np.ndarray = NO_MIXING) -> "Embedding":
        first_axes = np.cumsum([0] + [term.n_axes for term in terms[:-1]])
        axes = [term.axes + first for term, first in zip(terms, first_axes, strict=True)]
        packed = Terms(
            np.array([term.field for term in terms], np.int64),
            np.array([term.is_lookup for term in terms], bool),
            np.cumsum([0] + [len(term.heights) for term in terms], dtype=np.int64),
            np.concatenate([term.knots for term in terms], dtype=np.float64),
            np.concatenate([term.heights for term in terms], dtype=np.float64),
            np.concatenate(axes).astype(np.int32),
        )
        return cls(packed, np.array(mixing, np.float64, order="C"))

    @property
    def n_terms(self) -> int:
        return len(self.terms.fields)

    @property
    def n_axes(self) -> int:
        return int(self.terms.axes[self.terms.starts[-2] :].max()) + 1

    @property
    def n_unmixed(self) -> int:
        return self.n_axes - len(self.mixing)

    @property
    def width(self) -> int:
        """The number of coordinates."""
        return self.n_unmixed + self.mixing.shape[1]

    def keeping(self, kept: np.ndarray) -> "Embedding":
        """Only the unmixed axes that `kept` (n_unmixed,) marks, and the mixed ones."""
        fields, is_lookup, starts, knots, heights, axes = self.terms
        kept = np.r_[kept, np.ones(len(self.mixing), bool)]
        terms = []
        for t, entries in enumerate(map(slice, starts[:-1], starts[1:])):
            if (stays := kept[axes[entries]]).any():
                renumbered = np.searchsorted(np.unique(axes[entries][stays]), axes[entries]) * stays
                terms.append(Term(fields[t], is_lookup[t], knots[entries], heights[entries] * stays, renumbered))
        return Embedding.of(terms, self.mixing)

    def locate(self, matrix: np.ndarray) -> tuple[Places, np.ndarray]:
        """Each row's places, and the (rows, terms) heights at them."""
        shape = len(matrix), self.n_terms
        places, heights = Places(np.empty(shape, np.int32), np.empty(shape)), np.empty(shape)
        _locate(np.require(matrix, np.float64, ["C", "W"]), self.terms, places, heights)
        return places, heights

    def evaluate(self, matrix: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The axis and the height of each term, for each row: two (rows, terms) arrays."""
        places, heights = self.locate(matrix)
        return self.terms.axes.take(places.entries), heights

    def dense(self, matrix: np.ndarray, dtype: Any = np.float64, threads: int = 1) -> np.ndarray:
        """The (rows, width) coordinates."""
        width, farthest = self.width, FARTHEST if dtype == np.float32 else FARTHEST**5
        coordinates = np.empty((len(matrix), width), dtype)

        def fill(start: int, stop: int) -> None:
            chunk = np.zeros((stop - start, width))
            _spread(*self.evaluate(matrix[start:stop]), self.mixing, farthest, chunk)
            coordinates[start:stop] = chunk

        run_spans(fill, len(matrix), CHUNK_VALUES // max(width, self.n_terms), threads)
        return coordinates

    def sparse(self, matrix: np.ndarray) -> Any:
        """The coordinates as a CSR array, for an embedding with very many axes and no mixing."""
        from scipy.sparse import csr_array

        axes, heights = self.evaluate(matrix)
        starts = np.arange(len(matrix) + 1) * axes.shape[1]
        coordinates = csr_array((heights.ravel(), axes.ravel(), starts), (len(matrix), self.n_axes))
        coordinates.eliminate_zeros()
        return coordinates
