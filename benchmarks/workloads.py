"""The searches that benchmarks.speed times. `WORKLOADS[name].load()` gives (rows, queries)."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

import numpy as np

from benchmarks import datasets

F32, F64 = np.float32, np.float64


@dataclass(frozen=True)
class Workload:
    name: str
    suite: str
    k: int
    load: Callable[[], tuple]
    metric: str | Callable = "euclidean"
    p: float | None = None
    metric_params: dict = field(default_factory=dict)
    real: bool = False
    unit_length: bool = False  # peers may then take cosine for Euclidean, with no step to normalize
    only_scikit_learn: bool = False


def seeded() -> np.random.Generator:
    return np.random.default_rng(0)


def split(data, queries: int, rows: int | None = None, dtype=None) -> tuple:
    """Disjoint random rows and queries; `rows=None` takes all that are left."""
    order = seeded().permutation(data.shape[0])
    parts = data[order[queries:][:rows]], data[order[:queries]]
    return tuple(part.astype(dtype or data.dtype, copy=False) for part in parts)


def standardized(data: np.ndarray) -> np.ndarray:
    return (data - data.mean(axis=0)) / data.std(axis=0)


def gaussian(rows: int, columns: int, queries: int = 10_000, dtype=F32) -> tuple:
    return tuple(np.split(seeded().standard_normal((rows + queries, columns), dtype), [rows]))


def uniform(rows: int, columns: int, queries: int = 100_000, dtype=F32) -> tuple:
    return tuple(np.split(seeded().random((rows + queries, columns), dtype), [rows]))


def fashion_mnist() -> tuple:
    return tuple(np.split(datasets.fashion_mnist().astype(F32), [60_000]))


def clusters(columns: int) -> tuple:
    """200 clusters whose centres are a hundred times farther apart than their members."""
    random = seeded()
    centres = 100 * random.standard_normal((200, columns))
    data = centres[random.integers(200, size=110_000)] + random.standard_normal((110_000, columns))
    return split(data, 10_000, dtype=F32)


def outliers() -> tuple:
    rows, queries = gaussian(100_000, 32)
    rows[seeded().choice(len(rows), 10, replace=False)] *= 1e6
    return rows, queries


def log_normal() -> tuple:
    return tuple(np.exp(2 * part) for part in gaussian(100_000, 64))


def unscaled() -> tuple:
    """Columns whose spreads range from 0.001 to 1,000, each far from zero."""
    spreads = seeded().permutation(np.logspace(-3, 3, 48))
    return tuple((part + 10) * spreads for part in gaussian(100_000, 48, dtype=F64))


def duplicates() -> tuple:
    """2,000 distinct rows, of which the commonest makes up an eighth of the data."""
    random = seeded()
    shares = 1 / np.arange(1, 2_001)
    distinct = random.standard_normal((2_000, 64), F32)
    return split(distinct[random.choice(2_000, 110_000, p=shares / shares.sum())], 10_000)


def sorted_rows(rows: int, columns: int, queries: int) -> tuple:
    """Rows in order of a dominant first column, so that a scan meets ever nearer ones."""
    data, probes = gaussian(rows, columns, queries)
    data[:, 0] *= 10
    probes[:, 0] *= 10
    return data[np.argsort(data[:, 0])], probes


def far_queries(rows: int, columns: int, queries: int) -> tuple:
    data, probes = gaussian(rows, columns, queries)
    return data, 100 * probes


def bits(packed: np.ndarray, queries: int, rows: int) -> tuple:
    return tuple(np.unpackbits(part, axis=1).astype(bool) for part in split(packed, queries, rows))


def tfidf() -> tuple:
    from sklearn.feature_extraction.text import TfidfVectorizer

    matrix = TfidfVectorizer().fit_transform(datasets.glosses())
    return split(matrix[matrix.getnnz(axis=1) > 0], 10_000, 100_000)


main = partial(Workload, suite="main")
real = partial(main, real=True)
MAIN = [
    real("towns-2", k=1, load=lambda: split(datasets.towns(), 100_000)),
    real("building-3", k=20, load=lambda: (datasets.building(), datasets.building())),  # as in estimating normals
    main("uniform-3", k=10, load=lambda: uniform(1_000_000, 3)),
    real("flights-8", k=10, load=lambda: split(standardized(datasets.flights()), 100_000)),
    real("movies-16", k=20, load=lambda: split(standardized(datasets.movies()), 8_788)),
    main("gaussian-16", k=10, load=lambda: gaussian(200_000, 16)),
    main("gaussian-32", k=20, load=lambda: gaussian(100_000, 32, dtype=F64)),
    main("gaussian-128", k=1, load=lambda: gaussian(100_000, 128)),
    real("sift-128", k=20, load=lambda: split(datasets.sift(), 10_000, 80_000, F32)),
    real("embeddings-384", k=10, load=lambda: split(datasets.embeddings(), 10_000), metric="cosine", unit_length=True),
    real("fashion-784", k=10, load=fashion_mnist),
    main("gaussian-784", k=10, load=lambda: gaussian(50_000, 784)),
]

awkward = partial(Workload, suite="awkward", k=10)
AWKWARD = [
    awkward("clusters-32", load=lambda: clusters(32)),
    awkward("clusters-128", load=lambda: clusters(128)),
    awkward("outliers-32", load=outliers),
    awkward("log-normal-64", load=log_normal),
    awkward("unscaled-flights-8", load=lambda: split(datasets.flights(), 100_000), real=True),
    awkward("unscaled-48", load=unscaled),
    awkward("duplicates-census-8", load=lambda: split(datasets.census(), 50_000), real=True),
    awkward("duplicates-64", load=duplicates),
    awkward("sorted-3", load=lambda: sorted_rows(500_000, 3, 100_000)),
    awkward("sorted-32", load=lambda: sorted_rows(100_000, 32, 10_000)),
    awkward("far-queries-3", load=lambda: far_queries(200_000, 3, 100_000)),
    awkward("far-queries-64", load=lambda: far_queries(100_000, 64, 10_000)),
    awkward("k100-sift-128", k=100, load=lambda: split(datasets.sift(), 10_000, 50_000, F32), real=True),
    awkward("k500-gaussian-32", k=500, load=lambda: gaussian(100_000, 32)),
    awkward("k1000-building-3", k=1_000, load=lambda: split(datasets.building(), 10_000), real=True),
]

metrics = partial(Workload, suite="metrics", k=10, real=True)
METRICS = [
    metrics("manhattan", metric="manhattan", load=lambda: split(datasets.sift(), 5_000, 50_000, F32)),
    metrics("chebyshev", metric="chebyshev", load=lambda: gaussian(50_000, 32), real=False),
    metrics("minkowski-3", metric="minkowski", p=3, load=lambda: split(standardized(datasets.movies()), 8_788)),
    metrics("haversine", metric="haversine", load=lambda: split(np.radians(datasets.towns()), 100_000)),
    metrics("hamming", metric="hamming", load=lambda: bits(datasets.orb(), 10_000, 100_000)),
    metrics("jaccard", metric="jaccard", load=lambda: bits(datasets.orb(), 2_000, 50_000)),
    metrics(
        "gower",
        metric="gower",
        metric_params={"categorical": [7, 8, 9]},
        load=lambda: split(datasets.diamonds(), 10_000),
    ),
    metrics("sparse-cosine", metric="cosine", load=tfidf, unit_length=True),
]


def numbers() -> tuple:
    return uniform(10_000, 24, 1_000, F64)


def booleans() -> tuple:
    return tuple(part < 0.3 for part in uniform(10_000, 64, 1_000))


def gaps() -> tuple:
    return tuple(np.where(part * 1e4 % 1 < 0.1, np.nan, part) for part in numbers())


def precomputed() -> tuple:
    from scipy.spatial.distance import cdist

    rows, queries = uniform(3_000, 8, 3_000, F64)
    return cdist(rows, rows), cdist(queries, rows)


def largest_gap(a: np.ndarray, b: np.ndarray) -> float:
    return np.abs(a - b).max()


small = partial(Workload, suite="metrics", k=10, load=numbers, only_scikit_learn=True)
SCALES = np.linspace(0.5, 2, 24)
OTHER_METRICS = [
    *(small(name, metric=name) for name in ("cosine", "correlation", "sqeuclidean", "canberra", "braycurtis")),
    small("seuclidean", metric="seuclidean", metric_params={"V": SCALES}),
    small("mahalanobis", metric="mahalanobis", metric_params={"VI": np.diag(SCALES) + 0.1}),
    small("minkowski-weighted", metric="minkowski", p=1.5, metric_params={"w": SCALES}),
    small("minkowski-half", metric="minkowski", p=0.5),
    small("hamming-codes", metric="hamming", load=lambda: tuple(np.floor(5 * part) for part in numbers())),
    *(
        small(name, metric=name, load=booleans)
        for name in ("dice", "rogerstanimoto", "russellrao", "sokalmichener", "sokalsneath", "yule")
    ),
    small("nan_euclidean", metric="nan_euclidean", load=gaps),
    small("precomputed", metric="precomputed", load=precomputed),
    small("callable", metric=largest_gap, load=lambda: uniform(1_000, 8, 100, F64)),
]

WORKLOADS = {workload.name: workload for workload in MAIN + AWKWARD + METRICS + OTHER_METRICS}
