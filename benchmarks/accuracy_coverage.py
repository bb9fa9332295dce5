"""How many unseen rows AutoKNN's 90% sets and intervals cover, on the splits of `accuracy.py`.

python -m benchmarks.accuracy_coverage FOLDER
"""

import argparse
import warnings
from pathlib import Path

import numpy as np

from benchmarks.accuracy import read_table, splits, tables_in
from benchmarks.accuracy_contenders import auto_knn
from benchmarks.report import markdown


def measure(classify, train, test, train_target, test_target):
    """The part covered, and the mean size: classes in a set, or an interval's width in standard deviations."""
    model, truth = auto_knn(classify).fit(train, train_target), test_target.to_numpy()
    if classify:
        sets = model.predict_set(test, coverage=0.9)
        return (sets & (model.classes_ == truth[:, None])).any(axis=1).mean(), sets.sum(axis=1).mean()
    low, high = model.predict_interval(test, coverage=0.9).T
    return np.mean((low <= truth) & (truth <= high)), np.mean(high - low) / truth.std()


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folder", type=Path)
    warnings.simplefilter("ignore")
    lines = []
    for path in tables_in(parser.parse_args().folder):
        features, target, classify = read_table(path)
        covered, size = np.mean([measure(classify, *split) for split in splits(features, target)], axis=0)
        kind = "sets" if classify else "intervals"
        lines.append({"table": path.stem, "kind": kind, "covered": f"{covered:.1%}", "size": f"{size:.2f}"})
    print(markdown(lines))


if __name__ == "__main__":
    main()
