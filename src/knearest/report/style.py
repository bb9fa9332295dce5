"""What the plots share: Matplotlib itself, the colours, and text that is never taken for a formula."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from knearest.files.text import shown


@contextmanager
def plot_extra() -> Iterator[None]:
    """Around imports of the `plot` extra: says how to install what is missing."""
    try:
        yield
    except ModuleNotFoundError as error:
        cure = 'In your clone of knearest, run: pip install ".[plot]"'
        raise ModuleNotFoundError(f"Plots need {error.name}. {cure}", name=error.name) from None


with plot_extra():
    from matplotlib import colormaps
    from matplotlib.axes import Axes
    from matplotlib.collections import PathCollection
    from matplotlib.colors import to_rgba_array
    from matplotlib.ticker import FuncFormatter

INK, MUTED, RULE, ACCENT = "#1c2430", "#5d6775", "#d9dde3", "#0072b2"
# Okabe and Ito's colours, which colour-blind readers can tell apart. Markers differ too.
COLOURS = (ACCENT, "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#6f4e9c", "#8c8c3a")
MARKERS = "os^Dv<>P"
MOST_IN_LEGEND = 12


def class_colours(count: int) -> Any:
    """An array of shape (count, 4): red, green, blue and opacity."""
    if count <= len(COLOURS):
        return to_rgba_array(COLOURS[:count])
    return colormaps["turbo"]([(place + 0.5) / count for place in range(count)])


def literal(value: Any, most: int = 32) -> str:
    """A user's name or label, which Matplotlib would set as a formula between two dollar signs."""
    return shown(value, most).replace("$", r"\$")


def prepared(ax: Axes | None, x: str = "", y: str = "") -> Axes:
    """`ax`, or pyplot's current axis, with these labels and a light frame."""
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.gca()
    ax.set(xlabel=literal(x, 48), ylabel=literal(y, 48))
    ax.spines[["top", "right"]].set_visible(False)
    ax.spines[["left", "bottom"]].set_color(RULE)
    ax.tick_params(color=RULE, labelcolor=MUTED)
    return ax


def plain_numbers(*axes: Any) -> None:
    """Ticks as 250,000, with no offset or power of ten in the corner."""
    for axis in axes:
        axis.set_major_formatter(FuncFormatter(lambda value, _: f"{value:{',' * int(abs(value) >= 1e4)}.10g}"))


def legend_above(ax: Axes, handles: list[Any], labels: list[Any]) -> None:
    """A legend that covers no point. More entries than can be told apart get none."""
    if len(handles) <= MOST_IN_LEGEND:
        names = [literal(label, 24) for label in labels]
        columns = max(1, min(len(names), 64 // (max(map(len, names)) + 5)))
        place: Any = {"loc": "lower left", "bbox_to_anchor": (0, 1), "borderaxespad": 0.3, "borderpad": 0}
        legend = ax.legend(handles, names, ncols=columns, frameon=False, handletextpad=0.4, columnspacing=1.2, **place)
        for handle in legend.legend_handles:
            if isinstance(handle, PathCollection):
                handle.set_sizes([45])
