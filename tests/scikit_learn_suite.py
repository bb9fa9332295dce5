"""Runs scikit-learn's own installed tests with knearest's classes in place of its own.

    python tests/scikit_learn_suite.py [pytest options]

It fails if a test fails that is not listed below, if a listed test passes, or if under 90% pass. It has a process to
itself because it rebinds names in `sklearn`.
"""

import sys
from collections import Counter
from fnmatch import fnmatchcase

import pytest
import sklearn.cluster
import sklearn.impute
import sklearn.manifold
import sklearn.neighbors

import knearest

MODULES = [
    "sklearn.neighbors.tests.test_neighbors",
    "sklearn.neighbors.tests.test_lof",
    "sklearn.neighbors.tests.test_graph",
    "sklearn.neighbors.tests.test_neighbors_pipeline",
    "sklearn.impute.tests.test_knn",
]
LEAST_PASSING = 0.9

# Each difference has a row of the same name in docs/scikit-learn.md.
EXPECTED_FAILURES = {
    "private attribute": ["test_auto_algorithm(*-kd_tree)", "test_auto_algorithm(*-ball_tree)"],
    "difference: algorithm is a hint": [
        "test_neighbors_minkowski_semimetric_algo_*",
        "test_predict_sparse_ball_kd_tree*",
        *(
            f"test_neighbors_metrics(*-{metric})"
            for metric in ("braycurtis", "canberra", "haversine", "mahalanobis", "minkowski", "seuclidean")
        ),
    ],
    "difference: radius results are sorted": [
        "test_k_and_radius_neighbors_train_is_not_query",
        "test_k_and_radius_neighbors_duplicates*",
    ],
    "difference: a graph need not list its diagonal": ["test_precomputed_sparse_invalid*"],
    "difference: a metric is checked at fit": ["test_neighbors_validate_parameters*", "*_brute_backend(*-mahalanobis)"],
}


class Expectations:
    def __init__(self):
        self.outcomes = Counter()

    def pytest_collection_modifyitems(self, items):
        for item in items:
            for reason, patterns in EXPECTED_FAILURES.items():
                if any(fnmatchcase(item.name.replace("[", "(").replace("]", ")"), each) for each in patterns):
                    item.add_marker(pytest.mark.xfail(reason=reason, strict=True))

    def pytest_runtest_logreport(self, report):
        if report.when == "call" and (report.passed or report.failed or hasattr(report, "wasxfail")):
            self.outcomes[getattr(report, "wasxfail", report.outcome)] += 1


def main():
    replacements = {
        (module, name): getattr(knearest, name)
        for module in (sklearn.neighbors, sklearn.impute)
        for name in set(module.__all__) & set(knearest.__all__)
    }
    for (module, name), replacement in replacements.items():
        setattr(module, name, replacement)
    expectations = Expectations()
    options = ["-q", "-p", "no:cacheprovider", "--disable-warnings", "--pyargs", *MODULES, *sys.argv[1:]]
    status = pytest.main(options, plugins=[expectations])
    outcomes = expectations.outcomes
    for outcome, count in outcomes.most_common():
        print(f"{count:5} {outcome}")
    passing = outcomes["passed"] / max(1, outcomes.total())
    print(f"{passing:.1%} pass, with {len(replacements)} names replaced")
    return int(status) or int(passing < LEAST_PASSING)


if __name__ == "__main__":
    sys.exit(main())
