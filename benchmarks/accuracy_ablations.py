"""AutoKNN's error with one ingredient removed at a time, over a default random forest's.

python -m benchmarks.accuracy_ablations FOLDER [FOLDER ...] [--results results.json]
"""

import argparse
import warnings
from functools import partial
from pathlib import Path
from unittest.mock import patch

from scipy.stats import gmean

from benchmarks.accuracy import ERROR_FLOOR, Results, tables_in
from benchmarks.accuracy_contenders import auto_knn, forest
from benchmarks.report import markdown
from knearest.tuning.learned import PLANS


def without_view(name):
    return "search.PLANS", tuple(plan for plan in PLANS if plan.name != name)


def unsampled(plan):
    return plan._replace(sampled_classes=float(plan.sampled_classes > 0), sampled_numbers=1.0)


# What is removed, and the constant of knearest.tuning whose change removes it.
ABLATIONS = {
    "nothing": ("search.PLANS", PLANS),
    "the `curved` view": without_view("curved"),
    "the `linear` view": without_view("linear"),
    "the `columns` view": without_view("columns"),
    "learned curves and level weights": ("warps.PIECE_DEVIATION", 0.0),
    "the prior's heavy tails": ("descent.PRIOR_BEND", 100.0),
    "sampling of neighbours": ("search.PLANS", tuple(map(unsampled, PLANS))),
    "mean targets of categories": ("features.MEAN_AXES", 0),
    "the boost for exact matches": ("votes.BOOSTS", (1.0,)),
    "fitted shares of the views": ("blend.EVEN_SHARES", 1e9),
}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("folders", type=Path, nargs="+")
    parser.add_argument("--results", type=Path, help="keep figures in this JSON file, and measure only those it lacks")
    options = parser.parse_args()
    warnings.simplefilter("ignore")

    results, lines = Results(options.results), []
    paths = [path for folder in options.folders for path in tables_in(folder)]
    results.fill("forest", forest, paths)
    for removed, (constant, value) in ABLATIONS.items():
        with patch(f"knearest.tuning.{constant}", value):
            results.fill(f"without {removed}", auto_knn, paths)
        ratios = partial(results.ratios, f"without {removed}", figure="error", floor=ERROR_FLOOR)
        lines.append({"removed": removed} | {f.name: f"{gmean(ratios(tables_in(f))):.3f}" for f in options.folders})
    print(markdown(lines))


if __name__ == "__main__":
    main()
