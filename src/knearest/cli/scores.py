"""Scores, as the commands print them."""

import numpy as np

from knearest.cli.terminal import say, say_table
from knearest.files.text import percent, rounded, shown
from knearest.report.scores import ClassScores, NumberScores

MOST_CLASSES_IN_MATRIX = 30


def headline(scores: ClassScores | NumberScores) -> str:
    """The main score, its interval and the baseline, in one line."""
    if isinstance(scores, ClassScores):
        low, high = map(percent, scores.accuracy_interval)
        return (
            f"accuracy {percent(scores.accuracy)} (95% interval {low} to {high}); "
            f"baseline {percent(scores.baseline_accuracy)}, by always guessing the commonest class"
        )
    low, high = map(rounded, scores.rmse_interval)
    return (
        f"RMSE {rounded(scores.rmse)} (95% interval {low} to {high}); "
        f"baseline {rounded(scores.baseline_rmse)}, by always guessing the mean"
    )


def say_scores(scores: ClassScores | NumberScores) -> None:
    if isinstance(scores, NumberScores):
        low, high = map(rounded, scores.rmse_interval)
        rows = [
            ["RMSE", rounded(scores.rmse), f"{low} to {high}", rounded(scores.baseline_rmse)],
            ["MSE", rounded(scores.mse), "", rounded(scores.baseline_mse)],
            ["MAE", rounded(scores.mae), "", rounded(scores.baseline_mae)],
            ["R²", rounded(round(scores.r2, 3) + 0.0), "", rounded(round(scores.baseline_r2, 3) + 0.0)],
        ]
        say_table(["", "model", "95% interval", "baseline"], rows, "<>")
        say("\nThe baseline always guesses the mean.")
        return
    low, high = map(percent, scores.accuracy_interval)
    rows = [
        ["Accuracy", percent(scores.accuracy), f"95% interval {low} to {high}"],
        ["Baseline", percent(scores.baseline_accuracy), "always guessing the commonest class"],
        ["Balanced accuracy", percent(scores.balanced_accuracy), "the mean of the classes' recall"],
    ]
    say_table(["", "", ""], rows, "<><")
    say()
    _say_classes(scores)


def _say_classes(scores: ClassScores) -> None:
    names, counts = [shown(name) for name in scores.classes], scores.confusion
    if len(names) <= MOST_CLASSES_IN_MATRIX:
        say("Confusion matrix: a line for each true class, a column for each predicted class.")
        if sum(len(name) + 2 for name in names) > 90:
            header = [str(number + 1) for number in range(len(names))]
            names = [f"{number} {name}" for number, name in zip(header, names, strict=True)]
        else:
            header = names
        cells = [[f"{count:,}" for count in line] for line in counts]
    else:
        header = ["rows", "most often taken for"]
        cells = []
        for place, line in enumerate(counts):
            wrong = np.where(np.arange(len(line)) == place, 0, line)
            cells.append([f"{line.sum():,}", f"{names[wrong.argmax()]} ({wrong.max():,})" if wrong.any() else ""])
    lines = zip(names, cells, scores.precision, scores.recall, strict=True)
    rows = [[name, *line, percent(precision), percent(recall)] for name, line, precision, recall in lines]
    say_table(["", *header, "precision", "recall"], rows, "<>")
