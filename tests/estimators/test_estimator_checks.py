import doctest
import inspect
import sys

import pytest
import sklearn.impute
import sklearn.neighbors
from sklearn.utils.estimator_checks import check_dataframe_column_names_consistency, check_estimator

import knearest as kn

SHARED_NAMES = sorted(set(kn.__all__) & {*sklearn.neighbors.__all__, *sklearn.impute.__all__})

# Reordering the rows also renumbers a graph's columns. scikit-learn exempts its own transformers likewise.
GRAPH_FAILURES = {"check_methods_sample_order_invariance": "the columns are the training rows"}


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "estimator",
    [
        kn.KNeighborsClassifier(),
        kn.KNeighborsClassifier(metric="precomputed"),
        kn.KNeighborsRegressor(),
        kn.NearestNeighbors(),
        kn.RadiusNeighborsClassifier(),
        kn.RadiusNeighborsRegressor(),
        kn.KNeighborsTransformer(),
        kn.RadiusNeighborsTransformer(),
        kn.LocalOutlierFactor(),
        kn.LocalOutlierFactor(novelty=True),
        kn.KNNImputer(),
    ],
    ids=repr,
)
def test_passes_scikit_learns_checks(estimator):
    name = type(estimator).__name__
    results = check_estimator(
        estimator, expected_failed_checks=GRAPH_FAILURES if "Transformer" in name else None, on_fail=None
    )
    assert not {result["check_name"]: result["exception"] for result in results if result["status"] == "failed"}
    if estimator.metric != "precomputed":
        check_dataframe_column_names_consistency(name, estimator)


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_takes_scikit_learns_arguments_with_its_defaults(name):
    theirs = getattr(sklearn.neighbors, name, None) or getattr(sklearn.impute, name)
    expected, found = (
        [(each.name, each.kind, repr(each.default)) for each in inspect.signature(function).parameters.values()]
        for function in (theirs, getattr(kn, name))
    )
    assert found[: len(expected)] == expected


@pytest.mark.parametrize("name", SHARED_NAMES)
def test_docstring_example(name):
    ours = getattr(kn, name)
    (example,) = (t for t in doctest.DocTestFinder(recurse=False).find(ours, module=sys.modules[ours.__module__]))
    failed, attempted = doctest.DocTestRunner().run(example)
    assert attempted
    assert not failed
