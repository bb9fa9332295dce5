"""Asking for a device: the errors, the estimators, and life without PyTorch."""

import os
import pickle
import subprocess
import sys
import tomllib
from pathlib import Path

import numpy as np
import pytest
from scipy import sparse
from shapes import problem
from sklearn.base import clone

import knearest as kn

ROOT = Path(__file__).parents[2]
X, Q = problem("grid", 300, 6)
ESTIMATORS = {
    kn.KNeighborsClassifier(): "predict_proba",
    kn.KNeighborsRegressor(weights="distance"): "predict",
    kn.RadiusNeighborsClassifier(1e4): "predict_proba",
    kn.RadiusNeighborsRegressor(1e4, weights="distance"): "predict",
    kn.NearestNeighbors(metric="cosine"): "kneighbors_graph",
    kn.KNeighborsTransformer(): "transform",
    kn.RadiusNeighborsTransformer(): "transform",
    kn.LocalOutlierFactor(novelty=True): "score_samples",
}


def dense(result):
    return result.toarray() if sparse.issparse(result) else result


def test_the_base_install_neither_needs_nor_imports_pytorch():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]
    assert not [name for name in project["dependencies"] if name.startswith("torch")]
    script = """
import sys, knearest, knearest.cli.main, knearest.gpu
for name in knearest.__all__:
    getattr(knearest, name)
knearest.KNeighborsRegressor(1).fit([[0.0], [1.0]], [0, 1]).predict([[0.2]])
assert "torch" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", script], check=True, env=os.environ | {"PYTHONPATH": str(ROOT / "src")})


def test_no_pytorch(monkeypatch):
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match=r"needs PyTorch.*pip install \"\.\[gpu\]\""):
        kn.Index(X, device="cuda")


@pytest.mark.parametrize(
    ("rows", "options", "message"),
    [
        *((X, {"device": name}, "Unknown device.*'cuda'") for name in ("gpu", "cuda:", "cuda:-1", "mps", None, 0)),
        (X, {"metric": "l1"}, "only Euclidean and cosine distance, not 'manhattan'.*device='cpu'"),
        (X, {"metric": "minkowski", "p": 3}, "not 'minkowski' with p=3"),
        (X, {"metric": lambda a, b: 0.0}, "not <function"),
        (X @ X.T, {"metric": "precomputed"}, "not 'precomputed'"),
        (sparse.csr_array(X), {}, r"X is sparse; pass X\.toarray\(\)"),
    ],
)
def test_requests_that_no_gpu_could_serve(rows, options, message):
    with pytest.raises(ValueError, match=message):
        kn.Index(rows, **{"device": "cuda"} | options)


@pytest.mark.parametrize(("built", "cure"), [(True, "Check the driver"), (False, "Install a CUDA build")])
def test_no_gpu(monkeypatch, built, cure):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(torch.backends.cuda, "is_built", lambda: built)
    with pytest.raises(RuntimeError, match=f"needs a GPU.*{cure}.*device='cpu'"):
        kn.Index(X, device="cuda")


def test_no_gpu_of_that_number(monkeypatch):
    torch = pytest.importorskip("torch")
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    with pytest.raises(ValueError, match=r"no device 'cuda:2'.*'cuda:1'"):
        kn.Index(X, device="cuda:2")


def test_a_pickle_keeps_its_device_and_never_falls_back(device, monkeypatch):
    index = kn.Index(X, device=device)
    stored = pickle.dumps(index)
    np.testing.assert_array_equal(pickle.loads(stored).search(Q), index.search(Q))
    monkeypatch.setitem(sys.modules, "torch", None)
    with pytest.raises(ImportError, match="needs PyTorch"):
        pickle.loads(stored).search(Q)


@pytest.mark.parametrize("estimator", ESTIMATORS, ids=repr)
def test_estimators_pass_the_device_on(estimator):
    chosen = clone(type(estimator)(device="abacus"))
    assert chosen.get_params()["device"] == "abacus"
    with pytest.raises(ValueError, match="Unknown device 'abacus'"):
        chosen.fit(X, X[:, 0])


@pytest.mark.parametrize(("estimator", "method"), ESTIMATORS.items(), ids=repr)
def test_estimators_answer_as_on_the_cpu(device, estimator, method):
    y = np.arange(len(X)) % 3
    found, expected = (getattr(clone(estimator).set_params(device=d).fit(X, y), method)(Q) for d in (device, "cpu"))
    np.testing.assert_array_equal(dense(found), dense(expected))


@pytest.mark.parametrize("graph", [kn.kneighbors_graph, kn.radius_neighbors_graph])
def test_graph_functions(device, graph):
    np.testing.assert_array_equal(dense(graph(X, 2, device=device)), dense(graph(X, 2)))
    with pytest.raises(ValueError, match="only Euclidean and cosine"):
        graph(X, 2, p=1, device=device)
    with pytest.raises(ValueError, match="the estimator searches on 'cpu'"):
        graph(kn.NearestNeighbors().fit(X), 2, device=device)
