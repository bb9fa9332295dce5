"""Plots of a model. Each draws on a Matplotlib axis (pyplot's current one by default) and returns it.

`model` is a fitted `AutoKNNClassifier` or `AutoKNNRegressor`. These need the `plot` extra.

>>> figure, (left, right) = matplotlib.pyplot.subplots(1, 2)
>>> plot_column_weights(model, ax=left)
>>> plot_regions(model, ["bill_length_mm", "flipper_length_mm"], ax=right)
"""

from typing import Any

import numpy as np

from knearest.files.text import counted, percent
from knearest.report.maps import plot_neighbors, plot_regions, table_model
from knearest.report.scores import confusion_matrix
from knearest.report.style import (
    ACCENT,
    COLOURS,
    INK,
    MUTED,
    Axes,
    legend_above,
    literal,
    plain_numbers,
    prepared,
)
from knearest.tuning.scores import HIGHER_IS_BETTER

__all__ = [
    "plot_column_weights",
    "plot_confusion",
    "plot_neighbors",
    "plot_predictions",
    "plot_regions",
    "plot_scores",
]

MOST_POINTS = 5000
SCORE_NAMES = {"brier": "Brier score", "rmse": "RMSE", "mae": "MAE"}


def plot_scores(model: Any, ax: Axes | None = None) -> Axes:
    """The leave-one-out score against k, a line for each weighting. `model` may also be the result of `score_k`."""
    scores = model if hasattr(model, "best_k") else table_model(model).scores_by_k
    name = SCORE_NAMES.get(scores.scoring, scores.scoring.replace("_", " "))
    better = "higher" if scores.scoring in HIGHER_IS_BETTER else "lower"
    ax = prepared(ax, "k, the number of neighbours", f"{name} ({better} is better)")
    lines, few = [], len(scores.k) <= 10
    for place, (weighting, line) in enumerate(zip(scores.weights, scores.scores, strict=True)):
        width, alpha = (2.2, 1) if weighting == scores.best_weights else (1.1, 0.7)
        colour = COLOURS[place % len(COLOURS)]
        lines += ax.plot(scores.k, line, "o-" if few else "-", color=colour, linewidth=width, alpha=alpha, markersize=4)
    ax.plot(scores.best_k, scores.best_score, "o", color=INK, markerfacecolor="white", markeredgewidth=1.6)
    ax.annotate(
        f"k = {scores.best_k}",
        (scores.best_k, scores.best_score),
        (0, 9),
        textcoords="offset points",
        ha="center",
        bbox={"boxstyle": "round,pad=0.2", "facecolor": "white", "edgecolor": "none", "alpha": 0.85},
    )
    if max(scores.k) > 20 * min(scores.k):
        ax.set_xscale("log")
        ticks = scores.k if few else (1, 2, 5, 10, 20, 50, 100, 200, 500, 1000)
        ax.set_xticks([k for k in ticks if min(scores.k) <= k <= max(scores.k)])
        ax.minorticks_off()
    else:
        ax.locator_params(axis="x", integer=True)
    # So that a difference in the ninth digit does not fill the plot.
    ax.update_datalim([(scores.best_k, scores.best_score * factor) for factor in (0.99, 1.01)])
    ax.margins(y=0.12)
    plain_numbers(ax.xaxis, ax.yaxis)
    if len(lines) > 1:
        legend_above(ax, lines, list(scores.weights))
    return ax


def plot_column_weights(model: Any, ax: Axes | None = None, most: int = 15) -> Axes:
    """Each column's share of the distance, for the `most` weightiest."""
    weights = sorted(table_model(model).column_weights.items(), key=lambda item: -item[1])
    names, shares = [literal(name, 26) for name, _ in weights[:most]], [share for _, share in weights[:most]]
    rest = sum(share for _, share in weights[most:])
    ax = prepared(ax, f"and {counted(len(weights) - most, 'more column')}: {percent(rest)}" if weights[most:] else "")
    bars = ax.barh(range(len(shares)), shares, color=ACCENT, height=0.62)
    ax.bar_label(bars, list(map(percent, shares)), padding=4, color=MUTED)
    ax.set_yticks(range(len(names)), names, color=INK)
    ax.set(xticks=[], xlim=(0, 1.16 * shares[0] or 1), ylim=(max(len(names), 5) - 0.5, -0.6))
    ax.spines["bottom"].set_visible(False)
    ax.tick_params(length=0)
    return ax


def plot_confusion(true: Any, predicted: Any, ax: Axes | None = None, most: int = 30) -> Axes:
    """How often each class (of the `most` commonest) was predicted as each. Shades are shares of the true class."""
    classes, counts = confusion_matrix(true, predicted)
    totals = counts.sum(1)
    kept = np.sort(np.argsort(-totals, kind="stable")[:most])
    ax = prepared(ax, "predicted", "true" if len(kept) == len(classes) else f"true ({most} commonest classes)")
    counts = counts[np.ix_(kept, kept)]
    shares = counts / np.maximum(totals[kept], 1)[:, None]
    # The root makes rare mistakes visible beside the diagonal.
    ax.pcolormesh(np.sqrt(shares), cmap="Blues", vmin=-0.04, vmax=1.15, edgecolors="white", linewidth=8 / len(kept))
    size = min(12, 150 / len(kept))
    for line, column in zip(*np.nonzero(counts >= (len(kept) > 6)), strict=True):
        colour = "white" if shares[line, column] > 0.45 else INK
        ax.text(
            column + 0.5, line + 0.5, f"{counts[line, column]:,}", ha="center", va="center", color=colour, size=size
        )
    names, middles = [literal(classes[place], 22) for place in kept], np.arange(len(kept)) + 0.5
    heads = names
    if len(kept) * max(map(len, names)) > 56:  # too long to stand side by side
        heads = [str(place + 1) for place in range(len(kept))]
        names = [f"{name}  {head}" for name, head in zip(names, heads, strict=True)]
    ax.set_xticks(middles, heads, size=min(10, 1.1 * size))
    ax.set_yticks(middles, names, size=min(10, 1.1 * size))
    ax.invert_yaxis()
    ax.spines[:].set_visible(False)
    ax.tick_params(length=0, labelcolor=INK)
    return ax


def plot_predictions(true: Any, predicted: Any, ax: Axes | None = None) -> Axes:
    """Predicted against true values. A perfect model's points lie on the diagonal."""
    true, predicted = np.asarray(true, float), np.asarray(predicted, float)
    rows = np.random.default_rng(0).permutation(len(true))[:MOST_POINTS]
    ax = prepared(ax, "true", "predicted")
    few = len(rows) < 600
    size, alpha = (20, 0.6) if few else (8, 0.3)
    ax.scatter(true[rows], predicted[rows], size, ACCENT, alpha=alpha, linewidths=0, rasterized=not few)
    ends = min(true[rows].min(), predicted[rows].min()), max(true[rows].max(), predicted[rows].max())
    ax.plot(ends, ends, color=MUTED, linewidth=1, linestyle="--")
    ax.locator_params(nbins=6)
    plain_numbers(ax.xaxis, ax.yaxis)
    return ax
