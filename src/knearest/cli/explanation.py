"""An explanation as text and as JSON."""

import shutil
from typing import Any

import numpy as np

from knearest.cli.terminal import say, say_table
from knearest.files.names import match_names
from knearest.files.origin import by_weight, file_rows, name_column
from knearest.files.read import Table
from knearest.files.text import counted, percent, rounded, shown
from knearest.model.results import Explanation
from knearest.model.table_model import TableModel

NARROWEST = 120  # the width that the table of neighbours may always take


def explanation_as_json(model: TableModel, explanation: Explanation) -> dict[str, Any]:
    it = explanation
    neighbors = [
        {
            "row": row,
            "target": it.targets[place],
            "distance": it.distances[place],
            "share": it.shares[place],
            "values": it.neighbors.row(place, named=True),
            "distance_by_column": dict(zip(it.columns, it.parts[place], strict=True)),
        }
        for place, row in enumerate(file_rows(model, it.rows))
    ]
    vote = {"votes": it.votes, "probabilities": it.probabilities} if it.votes else {"adjustment": it.adjustment}
    warnings = [warning.message for warning in it.warnings]
    return {"prediction": it.prediction, **vote, "neighbors": neighbors, "far": it.far, "warnings": warnings}


def say_explanation(model: TableModel, explanation: Explanation, block: Table, at: int, top: int) -> None:
    """Explains row `at` of `block`."""
    it = explanation
    prediction = shown(it.prediction, 80) if it.votes else rounded(it.prediction, 6)
    say(f"Row {block.start + at + 1}: the prediction for {model.target_name!r} is {prediction}.")
    say(_votes(it) if it.votes else _mean(it))
    if it.probabilities:
        likeliest = sorted(it.probabilities.items(), key=lambda item: -item[1])[:5]
        say("Probabilities: " + ", ".join(f"{shown(label)} {percent(share)}" for label, share in likeliest) + ".")
    say()
    _say_neighbors(model, it, block, at, top)
    if (it.distances == 0).any():
        say("A neighbour at distance 0 equals this row, and may be this very row.")
    parts = it.shares @ it.parts
    if parts.sum() > 0 and len(parts) > 1:
        largest = [place for place in np.argsort(-parts, kind="stable")[:5] if parts[place] > 0]
        named = ", ".join(f"{shown(it.columns[place])} {percent(parts[place] / parts.sum())}" for place in largest)
        say(f"\nWhat sets this row apart from them, as shares of the distance: {named}.")


def _votes(it: Explanation) -> str:
    votes = sorted(((label, share) for label, share in (it.votes or {}).items() if share), key=lambda item: -item[1])
    count = len(it.shares)
    if np.allclose(it.shares, 1 / count):
        counts = ", ".join(f"{shown(label)} {round(share * count)} of {count}" for label, share in votes)
        return f"Votes: {counts}."
    shares = ", ".join(f"{shown(label)} {percent(share)}" for label, share in votes[:8])
    return f"Votes of {counted(count, 'neighbour')}, weighted: {shares}{', …' if len(votes) > 8 else '.'}"


def _mean(it: Explanation) -> str:
    mean = "mean" if np.allclose(it.shares, 1 / len(it.shares)) else "weighted mean"
    text = f"That is the {mean} of {counted(len(it.shares), 'neighbour')}"
    if not it.adjustment:
        return text + "."
    change = f"{'plus' if it.adjustment > 0 else 'minus'} {rounded(abs(it.adjustment))}"
    return f"{text}, {rounded(it.shares @ it.targets, 6)}, {change} for the trend between their values and this row's."


def _say_neighbors(model: TableModel, it: Explanation, block: Table, at: int, top: int) -> None:
    # Each column is its heading, the query's cell, and the neighbours' cells.
    front = [
        ["row", "this", *map(str, file_rows(model, it.rows[:top]))],
        ["share", "", *map(percent, it.shares[:top])],
        ["distance", "", *(rounded(distance, 3) for distance in it.distances[:top])],
        [shown(model.target_name), "?", *map(shown, it.targets[:top].tolist())],
    ]
    names, neighbors = name_column(model), it.neighbors.head(top)
    query = {name: block.cells[found][at] for name, found in match_names(names, block.cells.columns).items()}
    query |= block.frame.row(at, named=True)
    room = max(NARROWEST, shutil.get_terminal_size().columns) - sum(map(_width, front))
    fitting = {}
    for name in [*names, *by_weight(model)]:
        column = [shown(name, 30), *(shown(cell, 24) for cell in [query.get(name), *neighbors[name]])]
        if (room := room - _width(column)) < 0:
            break
        fitting[name] = column
    every = [*names, *model.column_weights]  # in the table's own order
    header, *rows = zip(*front, *(fitting[name] for name in every if name in fitting), strict=True)
    say_table(header, rows, ">")
    if rest := len(it.rows) - neighbors.height:
        say(f"… and {counted(rest, 'more neighbour')}, with {percent(it.shares[top:].sum())} of the vote (see --top).")
    if hidden := len(every) - len(fitting):
        say(f"… and {counted(hidden, 'more column')}, of less weight (see --json).")


def _width(column: list[str]) -> int:
    return max(map(len, column)) + 2
