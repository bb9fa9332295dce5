"""Error and time of AutoKNN and its peers on a folder of tables, as ratios to a default random forest's.

    python benchmarks/accuracy.py FOLDER [--contenders AutoKNN forest] [--results results.json]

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
from accuracy_contenders import CONTENDERS
from scipy.stats import gmean
from sklearn.model_selection import train_test_split

MOST_ROWS = 12_000
SMALL_TABLE = 3_000  # below this one split is too noisy, so four are averaged
ERROR_FLOOR = 0.005  # keeps a table that everyone solves from deciding the mean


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
    for shape in [(200, 3), (4000, 3), (4000, 20)]:
        features = pd.DataFrame(rng.normal(size=shape)).add_prefix("x")
        for classify in (True, False):
            make(classify).fit(features, features.x0 > 0 if classify else features.x0).predict(features)


def report(results, tables, contenders):
    """Print a Markdown table of errors over the forest's, and the geometric means of error and time."""

    def ratios(name, figure, floor):
        return [(results[name][t][figure] + floor) / (results["forest"][t][figure] + floor) for t in tables]

    errors = {name: ratios(name, "error", ERROR_FLOOR) for name in contenders if name != "forest"}
    print("| table | forest's error |", " | ".join(errors), "|")
    print("|---" * (len(errors) + 2) + "|")
    for line, table in enumerate(tables):
        cells = " | ".join(f"{column[line]:.2f}" for column in errors.values())
        print(f"| {table} | {results['forest'][table]['error']:.4f} | {cells} |")
    print("| **error, geometric mean** | 1 |", " | ".join(f"{gmean(column):.3f}" for column in errors.values()), "|")
    print("| **time, geometric mean** | 1 |", " | ".join(f"{gmean(ratios(n, 'seconds', 0)):.2f}" for n in errors), "|")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("--contenders", nargs="+", choices=CONTENDERS, default=list(CONTENDERS))
    parser.add_argument("--results", type=Path, help="keep figures in this JSON file, and measure only those it lacks")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    by_task = [path for task in ("classification", "regression") for path in options.folder.glob(f"{task}/*.csv")]
    paths = sorted(by_task or options.folder.glob("*.csv"))
    if not paths:
        parser.error(f"{options.folder} holds no CSV file")
    results = json.loads(options.results.read_text()) if options.results and options.results.exists() else {}
    contenders = list(dict.fromkeys(["forest", *options.contenders]))
    for name in contenders:
        missing = [path for path in paths if path.stem not in results.setdefault(name, {})]
        if missing:
            warm_up(CONTENDERS[name]) if name == "AutoKNN" else None
        for path in missing:
            results[name][path.stem] = measure(CONTENDERS[name], *read_table(path))
            if options.results:
                options.results.write_text(json.dumps(results, indent=1))
    report(results, [path.stem for path in paths], contenders)


if __name__ == "__main__":
    main()
