"""Every distance from a few queries, in float64 by other people's code, to check answers against."""

import numpy as np

from benchmarks.workloads import Workload

SCIPY_NAMES = {"manhattan": "cityblock", "sokalmichener": "rogerstanimoto"}  # the latter two are one formula


def all_distances(work: Workload, rows, queries) -> np.ndarray:
    from scipy.spatial.distance import cdist  # not at the top: every contender's process imports this module

    if work.metric == "precomputed":
        return queries
    if not isinstance(rows, np.ndarray) or work.metric in ("haversine", "nan_euclidean"):
        from sklearn.metrics import pairwise_distances

        return pairwise_distances(queries, rows, work.metric)
    if work.metric == "gower":
        categorical = np.isin(np.arange(rows.shape[1]), work.metric_params["categorical"])
        ranges = np.ptp(rows, axis=0)
        return np.array([np.where(categorical, rows != q, np.abs(rows - q) / ranges).mean(axis=1) for q in queries])
    if rows.dtype != bool:
        rows, queries = rows.astype(np.float64), queries.astype(np.float64)
    power = {"p": work.p} if work.p else {}
    metric = SCIPY_NAMES.get(work.metric, work.metric)
    # In blocks that stay in the cache.
    blocks = np.array_split(rows, -(-len(rows) // 256))
    return np.hstack([cdist(queries, block, metric, **power, **work.metric_params) for block in blocks])


class Oracle:
    def __init__(self, work: Workload, rows, queries) -> None:
        self.distances = all_distances(work, rows, queries)
        self.nearest = np.sort(np.partition(self.distances, work.k, axis=1)[:, : work.k], axis=1)
        # Sums of whole numbers have no rounding, so ties are certain and their order can be checked too.
        self.certain_ties = work.metric in ("euclidean", "manhattan", "chebyshev", "hamming", "jaccard") and all(
            np.array_equal(part[:1_000], part[:1_000].astype(np.int64)) for part in (rows, queries)
        )

    def recall(self, neighbors: list[np.ndarray]) -> float:
        """The share of the k places filled by rows no farther than the k-th nearest, up to float32's rounding."""
        found = 0
        for distances, nearest, rows in zip(self.distances, self.nearest, neighbors, strict=True):
            valid = np.unique(rows[(rows >= 0) & (rows < len(distances))])
            found += np.sum(distances[valid] <= nearest[-1] * (1 + 1e-5))
            found += np.sum(nearest[len(rows) :] == 1)  # a sparse product rightly omits rows that share no column
        return float(found / self.nearest.size)

    def fault(self, distances: np.ndarray, neighbors: list[np.ndarray]) -> str | None:
        """What keeps an answer from being exact, if anything does."""
        rows = np.array(neighbors)
        if rows.shape != self.nearest.shape or (np.diff(np.sort(rows, axis=1), axis=1) == 0).any():
            return "not k distinct rows"
        if not np.allclose(np.take_along_axis(self.distances, rows, axis=1), self.nearest, rtol=1e-10, atol=1e-14):
            return "wrong neighbours"
        if not np.allclose(distances, self.nearest, rtol=1e-10, atol=1e-14):
            return "wrong distances"
        if self.certain_ties:
            for line, nearest, found in zip(self.distances, self.nearest, rows, strict=True):
                close = np.flatnonzero(line <= nearest[-1])
                if not np.array_equal(close[np.argsort(line[close], kind="stable")][: len(found)], found):
                    return "ties out of row order"
        return None
