"""Plots of the training rows over one or two of their columns."""

from collections.abc import Sequence
from typing import Any

import narwhals
import numpy as np
import polars as pl

from knearest.files.names import find_name
from knearest.files.text import listing
from knearest.model.table_model import TableModel
from knearest.report.style import (
    ACCENT,
    INK,
    MARKERS,
    MUTED,
    Axes,
    class_colours,
    legend_above,
    literal,
    plain_numbers,
    prepared,
)

MOST_FITTED, MOST_DRAWN = 10_000, 2000  # rows; more change little but the time taken
GRID = 220  # predictions along each side of a map


class NotPlottableError(ValueError):
    """The columns cannot be the axes of a plot."""


def table_model(model: Any) -> TableModel:
    """The model inside a fitted estimator."""
    inner = getattr(model, "model_", model)
    if not isinstance(inner, TableModel):
        raise ValueError("Plots take a fitted AutoKNNClassifier or AutoKNNRegressor. Call its `fit` first.")
    return inner


def numeric_columns(model: TableModel) -> list[str]:
    """The columns that can be axes: the weightiest first, but last those whose rows would pile up on a few lines."""
    rows, weights = model.training_rows(np.arange(min(model.n_rows, MOST_FITTED))), model.column_weights
    names = [name for name in weights if rows[name].dtype.is_numeric() and rows[name].drop_nulls().n_unique() > 1]
    counts = {name: rows[name].unique_counts().to_numpy() for name in names}
    piled = {name for name in names if len(counts[name]) < 10 or counts[name].max() > 0.6 * rows.height}
    return sorted(names, key=lambda name: (name in piled, -weights[name]))


def _points(model: TableModel, columns: Sequence[str] | None) -> tuple[list[str], np.ndarray, np.ndarray]:
    """The axes' names, every training row's place on them, and the rows that have one, shuffled."""
    table = model.training_rows()
    asked = [columns] if isinstance(columns, str) else columns or numeric_columns(model)[:2]
    names = list(dict.fromkeys(find_name(name, table.columns, "The model") for name in asked))
    if not 1 <= len(names) <= 2 or not all(table[name].dtype.is_numeric() for name in names):
        choices = listing(numeric_columns(model), 12) or "none"
        raise NotPlottableError(f"A plot takes one or two columns of numbers. The model has {choices}.")
    points = table[names].cast(pl.Float64).to_numpy()
    rows = np.random.default_rng(0).permutation(np.flatnonzero(np.isfinite(points).all(1)))
    if len(rows) < 2 or (np.ptp(points[rows], axis=0) == 0).any():
        raise NotPlottableError(
            f"Too few rows have different values in {listing(names)} to plot. Choose other columns."
        )
    return names, points, rows


def _span(values: np.ndarray) -> tuple[float, float]:
    """An axis' limits, without the few extreme rows that would squeeze the rest into a corner."""
    low, high = np.quantile(values, [0.005, 0.995] if len(values) > 400 else [0, 1])
    low, high = (low, high) if low < high else (values.min(), values.max())
    return low - 0.05 * (high - low), high + 0.05 * (high - low)


def plot_regions(model: Any, columns: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """What is predicted at each value of one or two numeric columns (by default the weightiest two).

    Two columns give decision regions, or a regression's surface; one gives the regression curve, or each class's
    probability. The model's settings are fitted again on these columns alone, so that the picture matches its points.
    """
    model = table_model(model)
    names, points, rows = _points(model, columns)
    rows = rows[:MOST_FITTED]
    flat = TableModel.fit(points[rows], model.targets[rows], model.task, model.settings)
    spans = [_span(values) for values in points[rows].T]
    drawn = rows[:MOST_DRAWN]
    if len(names) == 1:
        ax = prepared(ax, names[0], model.target_name if model.classes is None else "probability")
        _draw_curves(ax, flat, np.linspace(*spans[0], 2 * GRID), points[drawn, 0], model.targets[drawn])
    else:
        ax = prepared(ax, *names)
        x, y = np.meshgrid(*(np.linspace(*span, GRID) for span in spans))
        values = flat.predict(np.column_stack([x.ravel(), y.ravel()])).values
        shown: dict[str, Any] = {"origin": "lower", "extent": (*spans[0], *spans[1]), "aspect": "auto"}
        if model.classes is None:
            ax.imshow(values.reshape(x.shape), alpha=0.4, interpolation="bilinear", **shown, **_colour_scale(model))
        else:
            colours = class_colours(len(model.classes)) * [1, 1, 1, 0.2]
            ax.imshow(colours[_codes(model, values)].reshape(*x.shape, 4), interpolation="bilinear", **shown)
        _draw_rows(ax, model, points[drawn], model.targets[drawn], 26 if len(drawn) < 1000 else 13)
        ax.set_ylim(spans[1])
    ax.set_xlim(spans[0])
    plain_numbers(ax.xaxis, ax.yaxis)
    return ax


def plot_neighbors(model: Any, query: Any, columns: Sequence[str] | None = None, ax: Axes | None = None) -> Axes:
    """A query (a table of one row) and the training rows that vote on it, over one or two numeric columns.

    Neighbours are found in all columns, so they need not be the nearest points in the picture.
    """
    model = table_model(model)
    names, points, rows = _points(model, columns)
    if len(explanations := model.explain(query)) != 1:
        raise ValueError(f"The query must be a table of one row, not {len(explanations)}.")
    explanation, here = explanations[0], _query_point(model, query, names)
    if len(names) == 1:  # the target is the other axis
        heights = model.targets if model.classes is None else _codes(model, model.targets)
        points = np.column_stack([points, heights])
        height = explanation.prediction if model.classes is None else _codes(model, [explanation.prediction])[0]
        here = np.append(here, height)
    ax = prepared(ax, *[*names, model.target_name][:2])
    voters, shares, drawn = explanation.rows, np.sqrt(explanation.shares / explanation.shares.max()), rows[:MOST_DRAWN]
    for point, share in zip(points[voters], shares, strict=True):
        ax.plot(*np.column_stack([here, point]), color=MUTED, linewidth=0.3 + 1.2 * share, alpha=0.6, zorder=2)
    _draw_rows(ax, model, points[drawn], model.targets[drawn], 12, alpha=0.22, key=False)
    _draw_rows(ax, model, points[voters], model.targets[voters], 20 + 45 * shares)
    ax.scatter(here[0], here[1], 260, INK, marker="*", edgecolors="white", zorder=5)
    near = np.vstack([points[voters], here])
    for limits, values, close in zip(("xlim", "ylim"), points[rows].T, near.T, strict=True):
        low, high = np.nanmin(close), np.nanmax(close)
        margin = max((high - low) / 5, np.ptp(_span(values)) / 40) or 0.5
        ax.set(**{limits: (low - margin, high + margin)})
    plain_numbers(ax.xaxis, ax.yaxis)
    if len(names) == 1 and model.classes is not None:
        ax.set_yticks(range(len(model.classes)), list(map(literal, model.classes)))
    return ax


def _query_point(model: TableModel, query: Any, names: list[str]) -> np.ndarray:
    if (frame := narwhals.from_native(query, eager_only=True, pass_through=True)) is query:  # an array
        cells = dict(zip((column.name for column in model.columns), np.asarray(query)[0], strict=True))
    else:
        cells = dict(zip(map(str, frame.columns), frame.row(0), strict=True))
    point = np.array([cells[find_name(name, list(cells), "The query")] for name in names], float)
    if not np.isfinite(point).all():
        raise NotPlottableError(f"The query lacks a value in {listing(names)}. Choose other columns.")
    return point


def _codes(model: TableModel, labels: Any) -> np.ndarray:
    places = {label: place for place, label in enumerate(np.asarray(model.classes).tolist())}
    return np.array([places[label] for label in np.asarray(labels).tolist()], int)


def _colour_scale(model: TableModel) -> dict[str, Any]:
    low, high = np.quantile(model.targets.astype(float), [0.02, 0.98])
    return {"cmap": "viridis", "vmin": low, "vmax": high}


def _draw_rows(
    ax: Axes, model: TableModel, points: np.ndarray, targets: np.ndarray, size: Any, alpha: float = 1, key: bool = True
) -> None:
    """Training rows in their targets' colours, with a legend or a colour bar as the `key`."""
    x, y = points.T
    look: dict[str, Any] = {"alpha": alpha, "edgecolors": "white", "linewidths": 0.4, "rasterized": len(x) > 600}
    if model.classes is None:
        dots = ax.scatter(x, y, size, targets, zorder=3, **look, **_colour_scale(model))
        if key:
            bar = ax.figure.colorbar(dots, ax=ax, label=literal(model.target_name), aspect=30, pad=0.02)
            bar.ax.tick_params(length=0, labelcolor=MUTED)
            bar.ax.spines[:].set_visible(False)
            plain_numbers(bar.ax.yaxis)
        return
    codes, colours, sizes = _codes(model, targets), class_colours(len(model.classes)), np.broadcast_to(size, len(x))
    handles = {}
    for code in np.argsort(-np.bincount(codes), kind="stable")[: len(set(codes))]:  # rare classes on top
        rows, marker = codes == code, MARKERS[code % len(MARKERS)]
        handles[code] = ax.scatter(x[rows], y[rows], sizes[rows], zorder=3, color=colours[code], marker=marker, **look)
    if key:
        legend_above(ax, [handles[code] for code in sorted(handles)], [model.classes[code] for code in sorted(handles)])


def _draw_curves(ax: Axes, flat: TableModel, grid: np.ndarray, x: np.ndarray, targets: np.ndarray) -> None:
    predicted = flat.predict(grid[:, None], probabilities=flat.classes is not None)
    if flat.classes is None or predicted.probabilities is None:
        ax.scatter(x, targets, 14, MUTED, alpha=0.35, linewidths=0, rasterized=len(x) > 600)
        ax.plot(grid, predicted.values, color=ACCENT, linewidth=2)
        return
    colours = class_colours(len(flat.classes))
    lines = [ax.plot(grid, line, color=it)[0] for line, it in zip(predicted.probabilities.T, colours, strict=True)]
    ax.scatter(x, np.full(len(x), -0.04), 40, colours[_codes(flat, targets)], marker="|", alpha=0.5)
    legend_above(ax, lines, list(flat.classes))
