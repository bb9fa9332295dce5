"""The cost of tuning: `score_k` beside `GridSearchCV`, and AutoKNN on a million rows or 100,000 categories.

python -m benchmarks.accuracy_scale {score_k,rows,categories} [--regression]

Memory is the peak of the whole process, the caller's table included, so each job takes a run of its own.
"""

import argparse
import resource
import sys
from functools import partial

import numpy as np
import pandas as pd
from sklearn import neighbors
from sklearn.model_selection import GridSearchCV

import knearest
from benchmarks.accuracy_contenders import auto_knn
from benchmarks.measure import best_time, timed


def score_k(classify):
    rng = np.random.default_rng(0)
    grid = {"n_neighbors": range(1, 51), "weights": ["uniform", "distance"]}
    for columns in 4, 20:
        X = rng.normal(size=(10_000, columns))
        y = X[:, :4].sum(axis=1) + rng.normal(size=len(X))
        y = np.digitize(y, [-1, 1]) if classify else y
        knearest.score_k(X, y)  # compiles
        ours = best_time(partial(knearest.score_k, X, y, *grid.values()))
        search = GridSearchCV(neighbors.KNeighborsClassifier() if classify else neighbors.KNeighborsRegressor(), grid)
        theirs = timed(search.fit, X, y)[0]
        print(f"{columns} columns: score_k {ours:.3f} s, GridSearchCV {theirs:.1f} s, {theirs / ours:.0f} times faster")


def mixed_table(n_rows, widest, classify):
    """Twelve numbers (two with gaps), six categories of 3 to `widest` levels, a boolean and a date."""
    rng, columns = np.random.default_rng(0), {}
    for place in range(12):
        columns[f"x{place}"] = rng.normal(size=n_rows) if place < 8 else rng.lognormal(size=n_rows)
    target = columns["x0"] * columns["x1"] + np.sin(2 * columns["x2"]) + columns["x3"] + rng.normal(size=n_rows) / 2
    for name in "x4", "x8":
        columns[name][rng.random(n_rows) < 0.1] = np.nan
    for place, levels in enumerate([3, 5, 8, 12, 30, widest]):
        codes = rng.integers(0, levels, n_rows)
        columns[f"c{place}"] = pd.array([f"level {level}" for level in range(levels)], "str").take(codes)
        target += rng.normal(size=levels)[codes] * (place % 2) / 2
    columns["flag"] = rng.random(n_rows) < 0.3
    columns["day"] = np.datetime64("2020-01-01", "s") + rng.integers(0, 1500, n_rows) * 86_400
    return pd.DataFrame(columns, copy=False), target > 0 if classify else target


def large_table(widest, classify):
    auto_knn(classify).fit(*mixed_table(5000, 100, classify))  # compiles
    table, target = mixed_table(1_002_000, widest, classify)
    model = auto_knn(classify)
    fit = timed(model.fit, table[2000:], target[2000:])[0]
    predict, score = timed(model.score, table[:2000], target[:2000])
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e9 if sys.platform == "darwin" else 1e9 / 1024)
    views = len(model.model_.recipe.views)
    print(f"fit {fit:.1f} s, 2,000 predictions {predict:.1f} s, peak {peak:.2f} GB, {views} views, score {score:.3f}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("job", choices=["score_k", "rows", "categories"])
    parser.add_argument("--regression", action="store_true")
    options = parser.parse_args()
    if options.job == "score_k":
        score_k(not options.regression)
    else:
        large_table(200 if options.job == "rows" else 100_000, not options.regression)


if __name__ == "__main__":
    main()
