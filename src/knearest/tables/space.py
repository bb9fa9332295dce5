"""An embedding with a metric: where rows are searched, and how a distance divides among the fields."""

from typing import Any, NamedTuple

import numpy as np

from knearest.search.index import Index
from knearest.tables.embedding import Embedding

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "gower")
WIDEST_DENSE = 128  # axes beyond one a term; wider one-hot codes are stored sparse


class Space(NamedTuple):
    """Learned coordinates are kept in single precision, which halves their memory."""

    embedding: Embedding
    metric: str
    learned: bool = False

    def coordinates(self, matrix: np.ndarray, threads: int = 1) -> Any:
        embedding = self.embedding
        if not self.learned and embedding.n_axes > embedding.n_terms + WIDEST_DENSE:
            return embedding.sparse(matrix)
        return embedding.dense(matrix, np.float32 if self.learned else np.float64, threads)

    def build_index(self, matrix: np.ndarray, threads: int) -> Index:
        metric = "manhattan" if self.metric == "gower" else self.metric
        return Index(self.coordinates(matrix, threads), metric, n_jobs=threads)

    def parts(self, queries: np.ndarray, rows: np.ndarray) -> np.ndarray:
        """Each field's part in the distance between paired lines of two matrices: (pairs, fields).

        A line adds up to the distance. A norm is the sum of each difference times the norm's slope along it (Euler's
        theorem), and that product is the part. Where axes are mixed, a part is negative if the field's difference
        offsets another's.
        """
        embedding = self.embedding
        (query_axes, ours), (row_axes, theirs) = embedding.evaluate(queries), embedding.evaluate(rows)
        if self.metric == "cosine":  # half the squared Euclidean distance between unit vectors
            ours, theirs = _shares(ours, _norms(ours)), _shares(theirs, _norms(theirs))
        # A term has two differences, since the query and the row may stand on different axes of it.
        same_axis = query_axes == row_axes
        differences = np.stack(np.broadcast_arrays(ours - theirs * same_axis, -theirs * ~same_axis), axis=2)
        axes = np.stack(np.broadcast_arrays(query_axes, row_axes), axis=2) - embedding.n_unmixed
        n_direct = np.count_nonzero(axes[0, :, 0] < 0)
        direct = differences[:, :n_direct].reshape(len(axes), -1)

        unmixed = _sums(axes[:, n_direct:], differences[:, n_direct:], len(embedding.mixing))
        # Unlike BLAS, einsum rounds a pair alike wherever it stands, so copies of a row stay tied.
        slopes = self._slopes(np.hstack([direct, np.einsum("pa,ao->po", unmixed, embedding.mixing)]))
        by_axis = np.einsum("po,ao->pa", slopes[:, direct.shape[1] :], embedding.mixing)
        mixed_slopes = by_axis[np.arange(len(axes))[:, None, None], axes[:, n_direct:]]
        differences *= np.hstack([slopes[:, : direct.shape[1]].reshape(len(axes), -1, 2), mixed_slopes])

        parts = _sums(embedding.terms.fields[None], differences[..., 0] + differences[..., 1], queries.shape[1])
        if self.metric == "cosine":  # a zero vector is at distance 1 from every other
            undefined = np.broadcast_to(~(ours.any(axis=1) & theirs.any(axis=1)), len(axes))
            parts[undefined] = 1 / parts.shape[1]
        return parts

    def _slopes(self, differences: np.ndarray) -> np.ndarray:
        if self.metric == "cosine":
            return differences / 2
        if self.metric == "euclidean":
            return _shares(differences, _norms(differences))
        if self.metric == "chebyshev":
            largest = np.abs(differences) == np.abs(differences).max(axis=1, keepdims=True)
            return np.sign(differences) * largest / largest.sum(axis=1, keepdims=True)
        return np.sign(differences)


def _sums(groups: np.ndarray, values: np.ndarray, n_groups: int) -> np.ndarray:
    """For each line of `values`, their sum in each group: (lines, n_groups)."""
    firsts = (np.arange(len(values)) * n_groups).reshape(-1, *[1] * (values.ndim - 1))
    return np.bincount((firsts + groups).ravel(), values.ravel(), len(values) * n_groups).reshape(len(values), n_groups)


def _norms(vectors: np.ndarray) -> np.ndarray:
    return np.hypot.reduce(vectors, axis=1, keepdims=True, initial=0.0)


def _shares(vectors: np.ndarray, totals: np.ndarray) -> np.ndarray:
    return np.divide(vectors, totals, out=np.zeros(vectors.shape), where=totals > 0)
