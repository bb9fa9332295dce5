"""The report: one page of HTML that needs no other file, and runs no script."""

import base64
import io
import warnings
from collections.abc import Callable, Sequence
from functools import partial
from importlib.resources import files
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from knearest.files.origin import by_weight, file_rows, name_column
from knearest.files.text import counted, percent, rounded, shown
from knearest.model.results import Suspects
from knearest.model.table_model import TableModel
from knearest.report.evaluation import held_out_scores
from knearest.report.style import INK, MOST_IN_LEGEND, MUTED, plot_extra

with plot_extra():
    import jinja2
    from matplotlib import rc_context
    from matplotlib.figure import Figure

from knearest.report import maps, plots

MOST_SUSPECTS, SUSPECT_COLUMNS = 12, 5
# Text stays text in the SVG, so the browser's fonts show every script.
STYLE: Any = {
    "svg.fonttype": "none",
    "svg.hashsalt": "knearest",
    "font.size": 10,
    "text.color": INK,
    "axes.labelcolor": MUTED,
}


class Picture(NamedTuple):
    title: str
    caption: str
    source: str  # a data: address


def render_page(model: Any, columns: Sequence[str] = ()) -> str:
    """The report on a fitted `AutoKNN` model. `columns` are the one or two to plot over (default: the weightiest).

    >>> Path("report.html").write_text(render_page(model), encoding="utf-8")
    """
    model = maps.table_model(model)
    scores, scored_rows = held_out_scores(model)
    suspects = model.suspect_labels()
    environment = jinja2.Environment(autoescape=True, undefined=jinja2.StrictUndefined, trim_blocks=True)
    environment.filters.update(counted=counted, percent=percent, rounded=rounded, shown=shown)
    return environment.from_string((files("knearest.report") / "page.html").read_text(encoding="utf-8")).render(
        model=model,
        classifies=model.classes is not None,
        scores=scores,
        scored_rows=scored_rows,
        pictures=_pictures(model, columns, scores is not None, suspects.rows),
        n_suspects=len(suspects.rows),
        **_suspect_table(model, suspects),
    )


def _pictures(model: TableModel, columns: Sequence[str], scored: bool, suspects: np.ndarray) -> list[Picture]:
    classifies, pictures = model.classes is not None, []

    def add(title: str, caption: str, draw: Callable[..., Any], optional: bool = False) -> None:
        try:
            pictures.append(Picture(title, caption, _as_svg(draw)))
        except maps.NotPlottableError:
            if not optional:
                raise

    add(
        "Which columns matter",
        "Each column's share of the distance between two rows.",
        partial(plots.plot_column_weights, model),
    )
    legible = bool(columns) or model.classes is None or len(model.classes) <= MOST_IN_LEGEND
    if legible:
        add(
            "Decision regions" if classifies and len(columns) != 1 else "What is predicted where",
            "Training rows, over the predictions of a model with the same settings that sees only the columns shown.",
            partial(plots.plot_regions, model, columns),
            optional=not columns,
        )
    if scored:
        held = model.held_out()
        add(
            "Where it goes wrong" if classifies else "Predicted against true",
            "Held-out rows, by their true and their predicted class."
            if classifies
            else "Held-out rows. The nearer a point is to the diagonal, the better its prediction.",
            partial(plots.plot_confusion if classifies else plots.plot_predictions, held.targets, held.values),
        )
    if len(model.scores_by_k.k) > 1:
        add(
            "The choice of k",
            "Each training row is predicted from the others, for each k that was tried. "
            "Tuning saw these rows, so the scores flatter a little.",
            partial(plots.plot_scores, model),
        )
    if not classifies and not columns and len(numeric := maps.numeric_columns(model)) > 1:
        add(
            "The regression curve",
            "Training rows, and the predictions of a model that sees only the column most related to the target.",
            partial(plots.plot_regions, model, [max(numeric, key=partial(_relatedness, model))]),
            optional=True,
        )
    if len(suspects) and legible:
        given = (shown if classifies else rounded)(model.targets[suspects[0]])
        add(
            "The most suspect row among its neighbours",
            f"The star is row {file_rows(model, suspects[:1])[0]}, where {shown(model.target_name)!r} is {given}. "
            "Its neighbours are found in all columns, not only in those shown.",
            partial(plots.plot_neighbors, model, model.training_rows(suspects[:1]), columns),
            optional=True,
        )
    return pictures


def _relatedness(model: TableModel, name: str) -> float:
    """The size of a column's rank correlation with the target."""
    rows = np.arange(0, model.n_rows, model.n_rows // maps.MOST_FITTED + 1)
    pairs = pl.DataFrame({"x": model.training_rows(rows)[name], "y": model.targets[rows]}).drop_nulls()
    return pairs.select(pl.corr("x", "y", method="spearman").abs().fill_nan(0).fill_null(0)).item()


def _as_svg(draw: Callable[..., Any]) -> str:
    file = io.BytesIO()
    with rc_context(STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing from|Matplotlib currently does not support")
        figure = Figure(figsize=(5.6, 3.9), layout="constrained")
        draw(ax=figure.add_subplot())
        figure.savefig(file, format="svg", dpi=170, metadata=dict.fromkeys(("Date", "Creator", "Type", "Format")))
    return "data:image/svg+xml;base64," + base64.b64encode(file.getvalue()).decode()


def _suspect_table(model: TableModel, suspects: Suspects) -> dict[str, Any]:
    rows, names = suspects.rows[:MOST_SUSPECTS], [*name_column(model), *by_weight(model)[:SUSPECT_COLUMNS]]
    cells = model.training_rows(rows)[names].rows()
    lines = zip(file_rows(model, rows), suspects.given, suspects.expected, cells, strict=False)
    return {"suspect_columns": names, "suspects": list(lines)}
