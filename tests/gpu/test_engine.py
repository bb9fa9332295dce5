"""The search contract, on tensors."""

import doctest
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np
import pytest
from oracle import check_index
from shapes import SHAPES, problem

from knearest import Index, KNeighborsRegressor
from knearest.metrics.geometry import Geometry, Space
from knearest.search.coordinates import Points

torch = pytest.importorskip("torch", reason="`make test-gpu` installs PyTorch")

from benchmarks import gpu as benchmark  # noqa: E402
from knearest.gpu import engine, halves  # noqa: E402


@pytest.fixture
def small_memory(monkeypatch):
    """Many tiles, none resident, and sweeps in many pieces."""
    monkeypatch.setattr(engine, "memory_for", lambda _: (2**16, 0))
    monkeypatch.setattr(engine, "HOT_GROUPS", 50)


@pytest.fixture
def offers(monkeypatch):
    """The number of rows in each offer to the collector."""
    counts, offer_all = [], engine._offer_all

    def counting(collector, queries, rows, costs):
        counts.append(len(rows))
        offer_all(collector, queries, rows, costs)

    monkeypatch.setattr(engine, "_offer_all", counting)
    return counts


def assert_as_on_the_cpu(device, X, Q, k, metric="euclidean"):
    np.testing.assert_array_equal(Index(X, metric, device=device).search(Q, k), Index(X, metric).search(Q, k))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_data(device, shape, metric):
    for columns, dtype in [(2, np.float64), (7, np.float32), (21, np.float64), (150, np.float32)]:
        X, Q = problem(shape, 1500, columns, dtype, queries=14)
        index = check_index(X, Q, metric, [1, 10, 40], {"device": device})
        assert isinstance(index._store.plan.engine, engine.TensorScan)


@pytest.mark.parametrize("shape", SHAPES)
def test_tiles_and_the_worst_sums(device, small_memory, monkeypatch, shape):
    rng = np.random.default_rng(0)

    def product(queries, rows):
        """Each score is off by all that the proof allows, one way or the other."""
        queries, rows = queries.double(), rows.double()
        signs = torch.tensor(rng.choice([-3.0, 3.0], (len(queries), len(rows))), device=rows.device)
        return (queries @ rows.T + signs * rows.shape[1] * 2.0**-23 * (queries.abs() @ rows.abs().T)).float()

    monkeypatch.setattr(engine, "product", product)
    check_index(*problem(shape, 2500, 12, queries=14), "euclidean", [1, 40], {"device": device})


def test_every_small_size(device):
    rng = np.random.default_rng(1)
    for seed in range(40):
        rows, columns = rng.integers(1, 140, 2) if seed else (1, 1)
        X, Q = problem(rng.choice(list(SHAPES)), rows, columns, queries=rng.integers(5, 20), seed=seed)
        check_index(X, Q, "euclidean", {1, rng.integers(1, rows + 1), rows}, {"device": device})


@pytest.mark.parametrize(
    ("metric", "parameters"), [("sqeuclidean", {}), ("minkowski", {"p": 2, "w": np.arange(6.0)})], ids=["square", "w"]
)
def test_other_spellings_and_large_k(device, metric, parameters):
    check_index(*problem("normal", 3000, 6), metric, [3, 500], {"device": device}, **parameters)


@pytest.mark.parametrize("scale", [1e-320, 1e-300, 1e-170, 1e-30, 1e25, 1e160, 1e300])
@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_any_range(device, scale, metric):
    X, Q = problem("normal", 1500, 5, queries=10)
    assert_as_on_the_cpu(device, X * scale, Q * scale, 5, metric)


def test_differences_that_overflow(device):
    X = np.r_[np.linspace(1, 1.7, 100), -np.linspace(1, 1.7, 60)][:, None] * 1e308
    assert_as_on_the_cpu(device, X, X[::7], 3)


def test_far_queries(device):
    X, Q = problem("normal", 1500, 5, queries=20)
    check_index(X, Q * np.logspace(0, 100, 20)[:, None], "euclidean", [3], {"device": device})


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float16, bool])
def test_other_dtypes(device, dtype):
    X = np.random.default_rng(2).integers(0, 2 if dtype is bool else 256, (1000, 20)).astype(dtype)
    check_index(X, X[:20], "euclidean", [5], {"device": device})


def test_own_rows_added_rows_and_several_callers(device):
    X = problem("grid", 1200, 7)[0]
    index, expected = Index(X[:1190], device=device), Index(X)
    index.add(X[1190:])
    np.testing.assert_array_equal(index.search(X[-3:], 60), expected.search(X[-3:], 60))
    with ThreadPoolExecutor(6) as pool:
        for k, found in enumerate(pool.map(lambda k: index.search(None, k), range(1, 7)), 1):
            np.testing.assert_array_equal(found, expected.search(None, k))


def test_masses_of_ties_all_vote_and_come_in_bounded_pieces(device, small_memory, offers):
    corners = (np.arange(4096)[:, None] >> np.arange(12) & 1) * 2.0
    model = KNeighborsRegressor(3, device=device).fit(corners, np.arange(4096))
    np.testing.assert_allclose(model.predict(np.ones((4, 12))), 4095 / 2)
    assert max(offers) <= engine.HOT_GROUPS * engine.GROUP


def test_ordinary_data_needs_only_a_shortlist(device, offers):
    values = np.random.default_rng(3).normal(size=(20_050, 96)) + 1e6
    Index(values[50:], device=device).search(values[:50], 10)
    assert sum(offers) == 50 * (20 + engine.SPARE)


def test_a_shortlist_reads_nothing_back(monkeypatch):
    """Tensors on the meta device have no values, so waiting for one would raise, as would a stray host tensor."""
    X, Q = problem("normal", 5000, 6)
    monkeypatch.setattr(engine, "memory_for", lambda _: (2**18, np.inf))
    scan = engine.TensorScan(Points(X, None, Geometry(Space.L2), 1), torch.device("meta"))
    queries, norms = scan.halves.queries(Q)
    scores, places = scan._shortlist(queries, 52)
    assert scan.halves.least_costs(scores, norms).shape == places.shape == (len(Q), 52)


def test_pytorchs_settings_change_nothing_and_are_left_alone(device, request):
    X, Q = problem("clusters", 1500, 64)
    request.addfinalizer(partial(setattr, torch.backends.cuda.matmul, "allow_fp16_accumulation", False))
    request.addfinalizer(partial(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision()))
    torch.backends.cuda.matmul.allow_fp16_accumulation = True
    torch.set_float32_matmul_precision("medium")
    with torch.autocast(device.removeprefix("torch:")), torch.device("meta"), torch.inference_mode():
        check_index(X, Q, "euclidean", [5], {"device": device})
    assert torch.backends.cuda.matmul.allow_fp16_accumulation
    assert torch.get_float32_matmul_precision() == "medium"


def test_an_index_made_in_inference_mode_on_several_threads(device, small_memory):
    with torch.inference_mode():
        assert_as_on_the_cpu(device, *problem("normal", 20_000, 8), 5)


def test_too_many_columns(device):
    with pytest.raises(ValueError, match=r"columns.*device='cpu'"):
        Index(np.eye(2, halves.MOST_COLUMNS + 1), device=device)


def test_the_benchmark_runs(device, capsys):
    assert benchmark.main(["--device", device, "--rows", "500", "--queries", "20", "--columns", "8"]) == 0
    assert "| 500 × 8 |" in capsys.readouterr().out


def test_the_pages_example():
    page = Path(__file__).parents[2] / "docs" / "gpu.md"
    text = page.read_text(encoding="utf-8").replace("```", "").replace('"cuda"', '"torch:cpu"')
    failed, attempted = doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(text, {}, page.name, None, 0))
    assert attempted
    assert not failed
