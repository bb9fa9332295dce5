"""The bound, against the worst rounding that a tensor core could do."""

import numpy as np
import pytest
from oracle import all_distances
from shapes import SHAPES, problem

torch = pytest.importorskip("torch", reason="`make test-gpu` installs PyTorch")

from knearest.gpu import halves  # noqa: E402


def cut(values, largest):
    """Down to the last of 24 bits that begin at `largest`. Down is the direction that could lose a row."""
    step = np.ldexp(1.0, np.frexp(largest)[1] - 24)
    return np.floor(values / step) * step


def tensor_core(block):
    """A product that adds `block` terms at a time, last column first, with no guard bit."""

    def product(queries, rows):
        terms = queries.double().numpy()[:, None, ::-1] * rows.double().numpy()[:, ::-1]
        total = np.zeros((*terms.shape[:2], 1))
        for first in range(0, terms.shape[2], block):
            addends = np.concatenate([total, terms[:, :, first : first + block]], axis=2)
            total = cut(addends, abs(addends).max(axis=2, keepdims=True)).sum(axis=2, keepdims=True)
            total = cut(total, total)
        return torch.tensor(total[:, :, 0]).float()

    return product


def all_that_the_proof_allows(queries, rows):
    queries, rows = queries.double(), rows.double()
    return (queries @ rows.T - 3 * queries.shape[1] * 2.0**-23 * (queries.abs() @ rows.abs().T)).float()


PRODUCTS = [halves.product, tensor_core(1), tensor_core(4), tensor_core(32), all_that_the_proof_allows]


def holds(X, Q, product, sample=None):
    """Whether no lower bound is too high, and no row fails the floor for its own distance."""
    frame = halves.Halves(X if sample is None else sample, torch.device("cpu"))
    queries, norms = frame.queries(Q)
    scores, costs = product(queries, frame.rows(X)), all_distances(Q, X, "sqeuclidean")
    assert scores.isfinite().all()
    floors = frame.floors(costs.ravel(), norms.repeat_interleave(len(X), dim=0)).view(scores.shape)
    return bool((frame.least_costs(scores, norms).numpy() <= costs).all() and (scores > floors).all())


def unit_frame(columns):
    """A sample whose frame is the plain coordinates."""
    return np.outer([-8.0, 0.0, 8.0], np.ones(columns))


def midpoints(columns):
    """Rows and queries all but equal, on either side of a midpoint between halves, so that they round apart."""
    values = np.outer((1 + 2.0**-11) * 2.0 ** np.arange(-13, 15), np.ones(columns))
    return values * (1 + 2.0**-20), values * (1 - 2.0**-20)


def subnormals(columns):
    values = np.outer(halves.SMALLEST * np.r_[0.01, 0.5, 0.999, 1.001, 2], np.ones(columns))
    return values, values


def exact_halves(columns):
    """Only the sums round."""
    values = np.random.default_rng(0).uniform(4, 16, (20, columns)).astype(np.float16).astype(float)
    return values, values


def beyond_the_edge(columns):
    values = np.outer([-1e100, -7e4, 0, 3e4, 32768, 65519, 65521, 1e9, 1e100], np.ones(columns))
    return values, values * (1 + 1e-9)


@pytest.mark.parametrize("shape", SHAPES)
def test_awkward_data(shape):
    for columns in (1, 13, 200):
        X, Q = problem(shape, 100, columns, queries=8)
        assert all(holds(X, Q, product) for product in PRODUCTS)


@pytest.mark.parametrize("case", [midpoints, subnormals, exact_halves, beyond_the_edge])
@pytest.mark.parametrize("columns", [1, 5, 96, 768])
def test_worst_inputs(case, columns):
    assert all(holds(*case(columns), product, unit_frame(columns)) for product in PRODUCTS)


@pytest.mark.parametrize("columns", [96, 768, 20_000])
def test_the_devices_own_product_is_within_the_model(device, columns):
    frame = halves.Halves(unit_frame(columns), torch.device(device.removeprefix("torch:")))
    X, Q = exact_halves(columns)
    queries, rows = frame.queries(Q)[0], frame.rows(X)
    assert (halves.product(queries, rows) >= all_that_the_proof_allows(queries, rows)).all()


@pytest.mark.parametrize(("term", "case", "columns"), [("ROUNDING", midpoints, 1), ("LOSS_A_COLUMN", exact_halves, 96)])
def test_these_cases_break_a_bound_that_lacks_a_term(monkeypatch, term, case, columns):
    monkeypatch.setattr(halves, term, 0.0)
    assert not holds(*case(columns), tensor_core(4), unit_frame(columns))


def test_no_subnormal_reaches_the_product():
    frame = halves.Halves(unit_frame(3), torch.device("cpu"))
    X = np.random.default_rng(1).normal(size=(500, 3)) * np.logspace(-9, 6, 500)[:, None]
    for lines in (frame.rows(X), frame.queries(X)[0]):
        assert ((lines == 0) | (lines.abs() >= torch.finfo(torch.float16).smallest_normal)).all()


@pytest.mark.parametrize("shape", ["normal", "offset", "outliers"])
def test_the_bound_is_close(shape):
    X, Q = (rows[5:] for rows in problem(shape, 200, 96))
    frame, costs = halves.Halves(X, torch.device("cpu")), all_distances(Q, X, "sqeuclidean")
    queries, norms = frame.queries(Q)
    shares = frame.least_costs(halves.product(queries, frame.rows(X)), norms).numpy() / costs
    assert np.quantile(shares, 0.1) > 0.995
