"""The public calls that benchmarks.calls times, and their inputs.

A case takes a library (knearest, or scikit-learn's classes under the same names) and a `Problem`, does whatever must
come first, and returns the call to time.
"""

import subprocess
import sys
from collections.abc import Callable
from functools import cached_property, partial
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NamedTuple

import numpy as np

# Rows, columns and queries.
SIZES = {"small": (300, 8, 100), "narrow": (100_000, 4, 20_000), "wide": (20_000, 50, 4_000)}
FRAMES = ("pandas", "polars")
FORMS = ("array", *FRAMES)
K = 5


class Problem:
    """Overlapping clusters, with a class and a value for each row, held in one of FORMS."""

    def __init__(self, size: str, form: str, folder: Path) -> None:
        rows, columns, queries = SIZES[size]
        self.form, self.folder, self.random = form, folder, np.random.default_rng(0)
        clusters = self.random.integers(12, size=rows + queries)
        points = self.random.normal(size=(12, columns))[clusters] + self.random.normal(size=(len(clusters), columns))
        self.rows, self.queries = np.split(points, [rows])
        self.X, self.Q = self.held(self.rows), self.held(self.queries)
        self.labels = clusters[:rows] % 3
        self.values = np.sin(self.rows[:, 0]) + self.rows[:, 1] + self.random.normal(size=rows) / 4

    def held(self, array: np.ndarray, **more_columns: np.ndarray):
        if self.form == "array":
            return array
        columns = {f"x{number}": column for number, column in enumerate(array.T)} | more_columns
        return import_module(self.form).DataFrame(columns)

    def table(self, array: np.ndarray, **more_columns: np.ndarray):
        """As `held`, but a data frame also gets two columns of categories."""
        kinds = np.array([f"kind {number}" for number in range(40)])
        few, many = kinds[(array[:, 0] > 0).astype(int)], kinds[(10 * array[:, 1]).astype(int) % 40]
        return self.held(array, few=few, many=many, **more_columns)

    @cached_property
    def text_labels(self) -> np.ndarray:
        count = min(3_000, len(self.rows) // 3)
        return np.array([f"label {code}" for code in self.random.integers(count, size=len(self.rows))], object)

    @cached_property
    def radius(self) -> float:
        """One that holds about 20 rows."""
        distances = [np.linalg.norm(self.rows - query, axis=1) for query in self.queries[:50]]
        return float(np.quantile(distances, 20 / len(self.rows)))


class Case(NamedTuple):
    prepare: Callable[..., Callable[[], object]]
    goals: dict[str, float]  # the ratio to scikit-learn that is aimed for, by size
    has_peer: bool = True
    forms: tuple[str, ...] = FORMS
    sizes: tuple[str, ...] = tuple(SIZES)


CASES: dict[str, Case] = {}


def case(name: str, goal: float | dict | None = None, **details) -> Callable:
    def register(prepare: Callable) -> Callable:
        goals = goal if isinstance(goal, dict) else dict.fromkeys(SIZES, goal) if goal else {}
        CASES[name] = Case(prepare, goals, **details)
        return prepare

    return register


def classifier(library, problem: Problem, labels=None, **arguments):
    return library.KNeighborsClassifier(K, **arguments).fit(problem.X, problem.labels if labels is None else labels)


def searcher(library, problem: Problem):
    return library.NearestNeighbors(n_neighbors=K, radius=problem.radius).fit(problem.X)


def job(name: str, call: Callable, goal: float | dict | None = None, **details) -> None:
    """A case in which all of `call(library, problem)` is timed."""
    case(name, goal, **details)(lambda library, problem: partial(call, library, problem))


def method(name: str, fit: Callable, called: str, goal: float | None = None, **details) -> None:
    """A case that times one method of a fitted model, on the queries."""
    case(name, goal, **details)(lambda library, problem: partial(getattr(fit(library, problem), called), problem.Q))


def regressor(library, problem: Problem, weights: str = "distance"):
    return library.KNeighborsRegressor(K, weights=weights).fit(problem.X, problem.values)


def many_labels(library, problem: Problem):
    return classifier(library, problem, problem.text_labels)


def radius_classifier(library, problem: Problem):
    model = library.RadiusNeighborsClassifier(problem.radius, outlier_label="most_frequent")
    return model.fit(problem.X, problem.labels)


def radius_regressor(library, problem: Problem):
    return library.RadiusNeighborsRegressor(problem.radius).fit(problem.X, problem.values)


def novelty(library, problem: Problem):
    return library.LocalOutlierFactor(novelty=True).fit(problem.X)


job("fit", classifier)
job("fit, many text labels", many_labels)
job("fit and predict", lambda kn, p: classifier(kn, p).predict(p.Q), {"small": 2})
job("leave-one-out predict", lambda kn, p: classifier(kn, p).predict(None))
method("predict", classifier, "predict")
method("predict_proba", classifier, "predict_proba")
method("predict, many text labels", many_labels, "predict", 4)
method("predict_proba, many text labels", many_labels, "predict_proba", 4)
method("predict, regression by distance", regressor, "predict")
method("kneighbors", searcher, "kneighbors")
method("radius_neighbors", searcher, "radius_neighbors", 4)
method("predict, radius classifier", radius_classifier, "predict", 4)
method("predict, radius regressor", radius_regressor, "predict", 4)
method("outlier factor, new rows", novelty, "score_samples", 4)
job("outlier factor", lambda kn, p: kn.LocalOutlierFactor().fit_predict(p.X), 4)
job("kneighbors_graph", lambda kn, p: kn.kneighbors_graph(p.X, 10, mode="distance"), 4)
job("radius_neighbors_graph", lambda kn, p: kn.radius_neighbors_graph(p.X, p.radius), 4)
job("KNeighborsTransformer", lambda kn, p: kn.KNeighborsTransformer(n_neighbors=10).fit_transform(p.X), 4)
job("RadiusNeighborsTransformer", lambda kn, p: kn.RadiusNeighborsTransformer(radius=p.radius).fit_transform(p.X), 4)


def one_row(name: str, fit: Callable) -> None:
    def prepare(library, problem: Problem):
        return partial(fit(library, problem).predict, problem.held(problem.queries[:1]))

    case(f"predict one row, {name}", {"small": 10, "narrow": 10, "wide": 5})(prepare)


one_row("classes", classifier)
one_row("regression", partial(regressor, weights="uniform"))
one_row("regression by distance", regressor)


@case("imputer, up to 5,000 rows", 10)
def imputer(library, problem: Problem):
    rows = problem.rows[:5_000]
    holed = problem.held(np.where(problem.random.random(rows.shape) < 0.1, np.nan, rows))
    return lambda: library.KNNImputer().fit_transform(holed)


@case("partial_fit and predict, 20 times")
def stream(library, problem: Problem):
    """scikit-learn has no such call, so it fits again on all the rows so far."""
    ends = np.linspace(0, len(problem.rows), 21).astype(int)
    queries = problem.held(problem.queries[:100])

    def call():
        model = library.KNeighborsClassifier(K)
        for start, end in pairwise(ends):
            if hasattr(model, "partial_fit"):
                model.partial_fit(problem.X[start:end], problem.labels[start:end])
            else:
                model.fit(problem.X[:end], problem.labels[:end])
            model.predict(queries)

    return call


def sparse_case(name: str, queries: int, shift: int = 0) -> None:
    """Like TF-IDF: unit rows with 30 of 20,000 columns, all even. A `shift` of 1 gives the queries the odd ones."""

    def unit_rows(problem: Problem, count: int, shift: int):
        from scipy.sparse import csr_array

        columns = [2 * np.sort(problem.random.choice(10_000, 30, replace=False)) + shift for _ in range(count)]
        values = problem.random.random((count, 30))
        values /= np.linalg.norm(values, axis=1, keepdims=True)
        parts = values.ravel(), np.ravel(columns).astype(np.int32), np.arange(count + 1, dtype=np.int32) * 30
        return csr_array(parts, (count, 20_000))

    def prepare(library, problem: Problem):
        model = library.KNeighborsClassifier(K).fit(unit_rows(problem, len(problem.rows), 0), problem.labels)
        return partial(model.predict, unit_rows(problem, queries, shift))

    case(name, forms=("array",), sizes=("small", "wide"))(prepare)


sparse_case("sparse predict, one row", 1)
sparse_case("sparse predict, 100 rows", 100)
sparse_case("sparse predict, 100 rows that share no column", 100, shift=1)


def auto_classifier(library, problem: Problem):
    return library.AutoKNNClassifier().fit(problem.table(problem.rows), problem.labels)


def auto_regressor(library, problem: Problem):
    return library.AutoKNNRegressor().fit(problem.table(problem.rows), problem.values)


def auto_method(name: str, fit: Callable, called: str, queries: int | None = None) -> None:
    def prepare(library, problem: Problem):
        return partial(getattr(fit(library, problem), called), problem.table(problem.queries[:queries]))

    case(name, has_peer=False, forms=FRAMES)(prepare)


def saving(name: str, fit: Callable, form: str) -> None:
    def save(library, problem: Problem):
        return partial(fit(library, problem).save, problem.folder / "saved.knn")

    def load(library, problem: Problem):
        save(library, problem)()
        return partial(library.load, problem.folder / "saved.knn")

    case(f"{name} save", has_peer=False, forms=(form,))(save)
    case(f"{name} load", has_peer=False, forms=(form,))(load)


job("score_k, 50 values", lambda kn, p: kn.score_k(p.X, p.labels, k=range(1, 51)), has_peer=False)
job("AutoKNN fit, classes", auto_classifier, has_peer=False)
job("AutoKNN fit, values", auto_regressor, has_peer=False, forms=FRAMES)
job("AutoKNN fit and suspect_labels", lambda kn, p: auto_classifier(kn, p).suspect_labels(), has_peer=False)
auto_method("AutoKNN predict", auto_classifier, "predict")
auto_method("AutoKNN predict one row", auto_classifier, "predict", 1)
auto_method("AutoKNN predict_set", auto_classifier, "predict_set")
auto_method("AutoKNN predict_interval", auto_regressor, "predict_interval")
auto_method("AutoKNN explain, 100 rows", auto_classifier, "explain", 100)
saving("AutoKNN", auto_classifier, "pandas")
saving("Index", lambda kn, p: kn.Index(p.X), "array")


def run_command(line: str, folder: Path) -> None:
    """Run `knearest LINE` in a new process, as a user would. Words with a dot in them are files in `folder`."""
    (folder / "out.knn").unlink(missing_ok=True)
    words = [str(folder / word) if "." in word else word for word in line.split()]
    program = [sys.executable, "-c", "from knearest.cli.main import main; main()"]
    done = subprocess.run([*program, *words], stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True, check=False)
    if done.returncode:
        raise RuntimeError(done.stderr.strip().splitlines()[-1])


def command(line: str, **details) -> None:
    def prepare(_library, problem: Problem):
        folder = problem.folder
        if not (folder / "new.csv").exists():
            problem.table(problem.rows, label=problem.labels).write_csv(folder / "train.csv")
            problem.table(problem.queries).write_csv(folder / "new.csv")
        if "model.knn" in line and not (folder / "model.knn").exists():
            run_command("fit train.csv --target label -o model.knn", folder)
        return partial(run_command, line, folder)

    case(f"knearest {line.split()[0]}", has_peer=False, forms=("polars",), **details)(prepare)


command("--help", sizes=("small",))
command("inspect train.csv")
command("fit train.csv --target label -o out.knn")
command("evaluate train.csv --target label")
command("predict model.knn new.csv")
command("explain model.knn new.csv --row 1")
command("neighbors new.csv --k 5")
command("report model.knn -o report.html")
