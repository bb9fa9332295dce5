"""A file as training data."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from knearest.files.columns import kind_of
from knearest.files.columns.numbers import Numbers
from knearest.files.names import find_name
from knearest.files.options import ReadOptions, TableError
from knearest.files.origin import origin_of
from knearest.files.read import Table, read_table
from knearest.files.text import counted
from knearest.model.table_model import TableModel
from knearest.tables.kinds import ColumnInfo, describe
from knearest.tuning.settings import Settings

# Whole numbers are class labels if they are this few, and each has this many rows on average. That is stricter than
# `tables.targets.infer_task`: in Python labels are often coded as integers, but in a file those are usually counts.
MOST_NUMBERED_CLASSES, ROWS_A_CLASS = 12, 4


@dataclass(frozen=True)
class Training:
    """The rows of a file that have a target."""

    features: pl.DataFrame
    columns: list[ColumnInfo]  # what a model will take each feature for
    target: pl.Series  # text for classification, numbers for regression
    groups: pl.Series | None
    task: str
    task_reason: str
    notes: list[str]
    origin: dict[str, Any]

    def fit(self, settings: Settings, rows: np.ndarray | None = None) -> TableModel:
        """A model of all rows, or of those in the mask `rows`, that remembers how its file was written."""
        features, target = self.features, self.target
        if rows is not None:
            features, target = features.filter(rows), target.filter(rows)
        model = TableModel.fit(features, target, self.task, settings)
        model.extra = self.origin
        return model


def read_training(
    path: str | Path,
    target: str,
    options: ReadOptions,
    *,
    task: str | None = None,
    ignore: Sequence[str] = (),
    group: str | None = None,
) -> Training:
    """Reads a file and splits off its target. `task` is inferred if it is None; `group` is no feature."""
    categories = [*options.category, *([target] if task == "classification" else []), *([group] if group else [])]
    table = read_table(path, replace(options, category=categories), ignore=ignore)
    source, names = table.source.name, table.cells.columns
    target, group = find_name(target, names, source), find_name(group, names, source) if group else None
    if target == group or target not in table.frame or (group and group not in table.frame):
        raise TableError("--target, --group and --ignore must name different columns.")
    features = table.frame.drop(target, *([group] if group else []))
    if not features.width:
        raise TableError(f"{source} has no column to predict {target!r} from. `knearest inspect` shows how it is read.")
    if not table.frame[target].count():
        raise TableError(f"Column {target!r} of {source} is empty, so there is nothing to learn. Name another target.")
    task, reason = (task, "as asked") if task else _infer_task(table.frame[target].drop_nulls())
    values = table.labels(target) if task == "classification" else _numeric_target(table, target)
    known = rows_with_target(table, values)
    features = features.filter(known)
    return Training(
        features,
        describe(features),
        values.filter(known),
        table.frame[group].filter(known) if group else None,
        task,
        reason,
        table.notes,
        origin_of(table, known),
    )


def rows_with_target(table: Table, target: pl.Series) -> pl.Series:
    """A mask of the rows that have a target. The others get a note."""
    if len(gaps := target.is_null().arg_true()):
        table.notes.append(
            f"Left out {counted(len(gaps), 'row')} with no {target.name!r}, as in {table.place(gaps[0])}."
        )
    return target.is_not_null()


def _infer_task(values: pl.Series) -> tuple[str, str]:
    kind, distinct = kind_of(values.dtype), values.n_unique()
    if kind == "number":
        few = distinct <= min(MOST_NUMBERED_CLASSES, len(values) / ROWS_A_CLASS) and values.dtype.is_integer()
        if few or (distinct <= 2 and len(values) > 3):
            return "classification", f"it has only {counted(distinct, 'value')}; --task regression averages them"
        whole = values.dtype.is_integer() and distinct <= len(values) / ROWS_A_CLASS and distinct <= 100
        hint = "; --task classification takes them as labels" if whole else ""
        return "regression", f"it holds {distinct:,} different numbers{hint}"
    if kind in ("text", "boolean") and distinct <= max(20, len(values) / 2):
        return "classification", f"it holds {counted(distinct, 'label')}"
    held = f"{distinct:,} different labels in {len(values):,} rows" if kind == "text" else f"{values.dtype} values"
    raise TableError(
        f"Column {values.name!r} holds {held}, which is no usual target. Name another, or give --task classification."
    )


def _numeric_target(table: Table, name: str) -> pl.Series:
    values = table.frame[name]
    if values.dtype.is_numeric() or values.dtype == pl.Boolean:
        return values.cast(pl.Float64)
    numbers = Numbers(values.cast(pl.String))
    if len(odd := numbers.cells.is_in(numbers.odd("point").implode()).arg_true()):
        raise TableError(
            f"{table.place(odd[0])}, column {name!r}: {numbers.cells[odd[0]]!r} is not a number, which regression "
            "needs. Correct it, or give --task classification."
        )
    return numbers.values("point")
