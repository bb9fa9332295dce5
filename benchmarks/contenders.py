"""Each library's ways to search, and the settings worth trying.

A contender yields the `Algorithm`s that apply to a workload. It runs only in its own process, so it imports its
library when called.
"""

import os
from collections.abc import Callable, Iterator
from functools import partial
from typing import NamedTuple

import numpy as np
from threadpoolctl import threadpool_info

from benchmarks.measure import CORES
from benchmarks.workloads import Workload

POWERS = {"euclidean": 2, "manhattan": 1, "chebyshev": np.inf}


class Algorithm(NamedTuple):
    name: str
    build: Callable  # build(rows, **setting) gives search(queries), which gives (distances, row numbers)
    settings: tuple[dict, ...] = ({},)  # the likeliest first: the rest are tried only if it comes near the front
    tree: bool = False


def dense(rows) -> bool:
    return isinstance(rows, np.ndarray)


def options(name: str, *values, **fixed) -> tuple[dict, ...]:
    return tuple({name: value, **fixed} for value in values)


def unit_sphere(_rows: np.ndarray) -> Callable:
    def transform(angles: np.ndarray) -> np.ndarray:
        latitude, longitude = angles.T
        radius = np.cos(latitude)
        return np.column_stack([radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)])

    return transform


def gower_coordinates(rows: np.ndarray, categorical: list[int]) -> Callable:
    """Numbers over their range and half of each category's indicator: Gower's distance is then Manhattan's."""
    ranges = np.ptp(np.delete(rows, categorical, axis=1), axis=0)
    levels = {column: np.unique(rows[:, column]) for column in categorical}
    return lambda data: np.hstack(
        [np.delete(data, categorical, axis=1) / ranges, *((data[:, [c]] == levels[c]) / 2 for c in categorical)]
    )


def after(fit_transform: Callable, build: Callable) -> Callable:
    """`build`, on transformed rows and queries."""

    def transformed(rows, **setting):
        transform = fit_transform(rows)
        search = build(transform(rows), **setting)
        return lambda queries: search(transform(queries))

    return transformed


def with_reduction(algorithms: Callable[[Workload, object, str], Iterator[Algorithm]]) -> Callable:
    """Also offer a peer the plainer metric that a well-informed user would reduce the workload to."""

    def contender(work: Workload, rows) -> Iterator[Algorithm]:
        if work.unit_length and dense(rows):
            yield from algorithms(work, rows, "euclidean")
        elif work.metric in ("haversine", "gower"):
            on_sphere = work.metric == "haversine"
            transform = unit_sphere if on_sphere else partial(gower_coordinates, **work.metric_params)
            for found in algorithms(work, rows, "euclidean" if on_sphere else "manhattan"):
                yield found._replace(name=f"{found.name}, transformed", build=after(transform, found.build))
        yield from algorithms(work, rows, work.metric)

    return contender


def knearest(work: Workload, _rows) -> Iterator[Algorithm]:
    from knearest import Index

    def build(rows):
        return partial(Index(rows, work.metric, p=work.p, metric_params=work.metric_params).search, k=work.k)

    yield Algorithm("Index", build)


def nearest_neighbors(estimator: type, work: Workload, metric) -> Callable:
    extra = {"p": work.p or 2, "metric_params": work.metric_params or None} if metric == work.metric else {}

    def build(rows, n_jobs=-1, **setting):
        return estimator(n_neighbors=work.k, metric=metric, n_jobs=n_jobs, **extra, **setting).fit(rows).kneighbors

    return build


@with_reduction
def scikit_learn(work: Workload, rows, metric) -> Iterator[Algorithm]:
    from sklearn.neighbors import VALID_METRICS, NearestNeighbors

    build = nearest_neighbors(NearestNeighbors, work, metric)
    if metric in VALID_METRICS["brute"] or callable(metric):
        settings = options("n_jobs", -1, 1) if work.only_scikit_learn else ({},)  # threads can cost a small job time
        yield Algorithm("brute", partial(build, algorithm="brute"), settings)
    if not dense(rows) or (work.p or 2) < 1:
        return
    leaves = options("leaf_size", 30, 15, 60)
    if metric in VALID_METRICS["kd_tree"] and "w" not in work.metric_params:
        yield Algorithm("kd_tree", partial(build, algorithm="kd_tree"), leaves, tree=True)
    if metric in VALID_METRICS["ball_tree"] or callable(metric):
        yield Algorithm("ball_tree", partial(build, algorithm="ball_tree"), leaves, tree=True)


@with_reduction
def intelex(work: Workload, rows, metric) -> Iterator[Algorithm]:
    from sklearnex.neighbors import NearestNeighbors

    build = nearest_neighbors(NearestNeighbors, work, metric)
    # On anything else it calls scikit-learn.
    if metric in (*POWERS, "minkowski", "cosine") and dense(rows):
        yield Algorithm("brute", partial(build, algorithm="brute"))
    if metric == "euclidean":
        yield Algorithm("kd_tree", partial(build, algorithm="kd_tree"), tree=True)


@with_reduction
def scipy(work: Workload, _rows, metric) -> Iterator[Algorithm]:
    from scipy.spatial import KDTree

    def build(rows, **setting):
        return partial(KDTree(rows, **setting).query, k=work.k, p=POWERS.get(metric, work.p), workers=CORES)

    if metric in (*POWERS, "minkowski"):
        quick = options("leafsize", 16, 32, 64, balanced_tree=False, compact_nodes=False)
        yield Algorithm("KDTree", build, (*quick, {"leafsize": 32, "balanced_tree": False}, {}), tree=True)


@with_reduction
def pykdtree(work: Workload, rows, metric) -> Iterator[Algorithm]:
    from pykdtree.kdtree import KDTree

    def build(rows, **setting):
        return partial(KDTree(rows, **setting).query, k=work.k, sqr_dists=True)

    if metric == "euclidean" and rows.shape[1] < 128:  # its limit
        yield Algorithm("KDTree", build, options("leafsize", 16, 32, 64, 128), tree=True)


@with_reduction
def flannrust(work: Workload, _rows, metric) -> Iterator[Algorithm]:
    from flannrust import KDTree

    def build(rows, **setting):
        return partial(KDTree(rows, threads=CORES, **setting).query, k=work.k, workers=CORES)

    for name in {"euclidean": ("l2", "l2_simple"), "manhattan": ("l1",)}.get(metric, ()):
        yield Algorithm(f"KDTree {name}", partial(build, metric=name), options("leaf_size", 16, 32, 64), tree=True)


def packed(_rows) -> Callable:
    return partial(np.packbits, axis=1)


def float32(_rows) -> Callable:
    return partial(np.ascontiguousarray, dtype=np.float32)


@with_reduction
def pynear(work: Workload, rows, metric) -> Iterator[Algorithm]:
    import pynear

    trees = {
        "euclidean": pynear.VPTreeL2Index,
        "manhattan": pynear.VPTreeL1Index,
        "chebyshev": pynear.VPTreeChebyshevIndex,
        "hamming": pynear.VPTreeBinaryIndex256,
    }

    def build(rows):
        tree = trees[metric]()
        tree.set(rows)
        return lambda queries: tree.searchKNN_arrays(queries, work.k)[::-1]

    if metric in trees:
        yield Algorithm("VPTree", after(packed if metric == "hamming" else float32, build), tree=True)


def import_faiss():
    """FAISS, on the BLAS kernels that suit this processor.

    Its bundled OpenBLAS is old, and falls back to slow kernels on processors that it does not know. NumPy's is
    recent, and has already chosen.
    """
    chosen = {library.get("architecture") for library in threadpool_info()}
    if chosen & {"SkylakeX", "Cooperlake", "SapphireRapids"}:
        os.environ.setdefault("OPENBLAS_CORETYPE", "SkylakeX")
    elif chosen & {"Haswell", "Zen"}:
        os.environ.setdefault("OPENBLAS_CORETYPE", "Haswell")
    import faiss

    return faiss


@with_reduction
def faiss(work: Workload, rows, metric) -> Iterator[Algorithm]:
    faiss = import_faiss()
    codes = {
        "euclidean": faiss.METRIC_L2,
        "manhattan": faiss.METRIC_L1,
        "chebyshev": faiss.METRIC_Linf,
        "minkowski": faiss.METRIC_Lp,
        "jaccard": faiss.METRIC_Jaccard,
        "cosine": faiss.METRIC_INNER_PRODUCT,
    }

    def flat(rows, block=1_024, batch=None):  # IndexFlat's search, less its copy of the rows
        faiss.cvar.distance_compute_blas_threshold = 1  # a matrix product however small the batch
        faiss.cvar.distance_compute_blas_query_bs = 1_024
        faiss.cvar.distance_compute_blas_database_bs = block

        def search(queries):
            parts = np.array_split(queries, -(-len(queries) // batch)) if batch else [queries]
            found = [faiss.knn(part, rows, work.k, codes[metric], work.p or 0) for part in parts]
            return tuple(map(np.concatenate, zip(*found, strict=True)))

        return search

    def binary(rows, variant):
        return lambda queries: faiss.knn_hamming(queries, rows, work.k, variant)

    if metric == "hamming":
        yield Algorithm("binary", after(packed, binary), options("variant", "hc", "mc"))
    elif metric in codes and dense(rows):
        # In hundreds of columns, either setting is about 15% faster than the defaults.
        settings = ({"block": 8_192}, {"batch": 1_000}) if metric in ("euclidean", "cosine") else ({},)
        yield Algorithm("flat", after(float32, flat), settings)


@with_reduction
def panorama(work: Workload, rows, metric) -> Iterator[Algorithm]:
    faiss = import_faiss()

    def build(rows, levels):
        columns = rows.shape[1]
        rotation = faiss.PCAMatrix(columns, columns)
        rotation.train(np.ascontiguousarray(rows[:: max(1, len(rows) // 5_000)]))
        index = faiss.IndexPreTransform(rotation, faiss.IndexFlatL2Panorama(columns, levels))
        index.add(rows)
        return partial(index.search, k=work.k)

    if metric == "euclidean" and rows.shape[1] >= 16:
        levels = (24, 12) if rows.shape[1] >= 256 else (8, 4) if rows.shape[1] >= 48 else (2, 4)
        yield Algorithm("PCA, flat", after(float32, build), options("levels", *levels))


def sparse_dot_topn(work: Workload, rows) -> Iterator[Algorithm]:
    from sparse_dot_topn import sp_matmul_topn

    def build(rows):
        by_term = rows.T.tocsr()

        def search(queries):
            best = sp_matmul_topn(queries, by_term, work.k, sort=True, n_threads=CORES)
            return None, np.split(best.indices, best.indptr[1:-1])

        return search

    if not dense(rows) and work.unit_length:
        yield Algorithm("sp_matmul_topn", build)


CONTENDERS = {
    "knearest": knearest,
    "faiss": faiss,
    "intelex": intelex,
    "pykdtree": pykdtree,
    "flannrust": flannrust,
    "scipy": scipy,
    "sparse-dot-topn": sparse_dot_topn,
    "scikit-learn": scikit_learn,
    "pynear": pynear,
    "panorama": panorama,
}
