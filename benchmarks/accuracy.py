"""Error and time of AutoKNN and its peers on a folder of tables, as ratios to a default random forest's.

    python -m benchmarks.accuracy FOLDER [--contenders AutoKNN boosting] [--results results.json]

FOLDER holds CSV files with a header row and the target last. Those under a `classification` or `regression` folder
are taken as such; elsewhere a target of text, or of at most ten values, means classification.
"""

import argparse
import json
import time
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

from benchmarks.accuracy_contenders import CONTENDERS
from benchmarks.report import markdown

MOST_ROWS = 12_000
SMALL_TABLE = 3_000  # below this one split is too noisy, so four are averaged
ERROR_FLOOR = 0.005  # keeps a table that everyone solves from deciding the mean


def tables_in(folder):
    by_task = [path for task in ("classification", "regression") for path in folder.glob(f"{task}/*.csv")]
    if paths := sorted(by_task or folder.glob("*.csv")):
        return paths
    raise SystemExit(f"{folder} holds no CSV file.")


def read_table(path):
    """The features, the target, and whether it is a class."""
    table = pd.read_csv(path, keep_default_na=False, na_values=[""])
    table = table[table.iloc[:, -1].notna()]
    table = table.sample(min(len(table), MOST_ROWS), random_state=0)
    features, target = table.iloc[:, :-1], table.iloc[:, -1]
    if path.parent.name in ("classification", "regression"):
        return features, target, path.parent.name == "classification"
    return features, target, not pd.api.types.is_numeric_dtype(target) or target.nunique() <= 10


def splits(features, target):
    for seed in range(4 if len(target) < SMALL_TABLE else 1):
        yield train_test_split(features, target, test_size=0.3, random_state=seed)


def error_of(predicted, truth, classify):
    """The error rate, or the RMSE over the target's standard deviation."""
    truth = truth.to_numpy()
    return np.mean(predicted != truth) if classify else np.sqrt(np.mean((predicted - truth) ** 2)) / truth.std()


def measure(make, features, target, classify):
    """The mean error, and the mean seconds for fit plus predict."""
    errors, seconds = [], []
    for train, test, train_target, test_target in splits(features, target):
        start = time.perf_counter()
        predicted = make(classify).fit(train, train_target).predict(test)
        seconds.append(time.perf_counter() - start)
        errors.append(error_of(predicted, test_target, classify))
    return {"error": float(np.mean(errors)), "seconds": float(np.mean(seconds))}


def warm_up(make):
    """Import and compile outside the timings."""
    rng = np.random.default_rng(0)
    for shape in [(200, 3), (200, 40), (1500, 3), (1500, 20)]:
        features = pd.DataFrame(rng.normal(size=shape).round(1)).add_prefix("x")
        for classify in (True, False):
            make(classify).fit(features, features.x0 > 0 if classify else features.x0).predict(features)


class Results:
    """Each contender's figures on each table, kept in a JSON file if one is given."""

    def __init__(self, path):
        self.path = path
        self.figures = json.loads(path.read_text()) if path and path.exists() else {}

    def fill(self, name, make, paths, timed=False):
        missing = [path for path in paths if path.stem not in self.figures.setdefault(name, {})]
        if missing and timed:
            warm_up(make)
        for path in missing:
            self.figures[name][path.stem] = measure(make, *read_table(path))
            if self.path:
                self.path.write_text(json.dumps(self.figures, indent=1))

    def ratios(self, name, paths, figure, floor=0.0):
        ours, forest = ([self.figures[who][path.stem][figure] for path in paths] for who in (name, "forest"))
        return np.add(ours, floor) / np.add(forest, floor)


def report(results, paths, contenders):
    errors = np.array([results.ratios(name, paths, "error", ERROR_FLOOR) for name in contenders]).T
    lines = [
        [path.stem, f"{results.figures['forest'][path.stem]['error']:.4f}", *(f"{ratio:.2f}" for ratio in ratios)]
        for path, ratios in zip(paths, errors, strict=True)
    ]
    times = [gmean(results.ratios(name, paths, "seconds")) for name in contenders]
    lines.append(["**error, geometric mean**", "", *(f"{ratio:.3f}" for ratio in gmean(errors))])
    lines.append(["**time, geometric mean**", "", *(f"{ratio:.2f}" for ratio in times)])
    print(markdown([dict(zip(["table", "forest's error", *contenders], line, strict=True)) for line in lines]))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--results", type=Path, help="keep figures in this JSON file, and measure only those it lacks")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    results, paths = Results(options.results), tables_in(options.folder)
    contenders = [name for name in options.contenders if name != "forest"]
    for name in "forest", *contenders:
        results.fill(name, CONTENDERS[name], paths, timed=True)
    report(results, paths, contenders)


if __name__ == "__main__":
    main()
