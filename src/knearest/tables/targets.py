"""Reads the target: classes as they are spelt, or numbers."""

from typing import Any, NamedTuple

import numpy as np

from knearest.tables.columns import WORDS, Column
from knearest.tables.fields import LARGEST
from knearest.tables.reading import as_array, from_array

MOST_CLASSES = 20  # integers with more values than this are taken for classes only if each has many rows


class Target(NamedTuple):
    """`values` are float64 numbers, or int32 positions in the sorted `classes`."""

    name: str
    values: np.ndarray
    classes: np.ndarray | None

    @property
    def task(self) -> str:
        return "regression" if self.classes is None else "classification"

    def spell(self, values: np.ndarray) -> np.ndarray:
        return values if self.classes is None else self.classes[values]


def infer_task(target: Any) -> str:
    """Numbers with fractions or with many distinct values make a "regression", and all else a "classification"."""
    column = from_array("target", as_array(target).ravel())
    if column.dtype not in ("integer", "float"):
        return "classification"
    distinct = np.unique(column.values)
    many = len(distinct) > max(MOST_CLASSES, 0 if column.dtype == "float" else len(column.values) // 10)
    return "regression" if many or (distinct != np.floor(distinct)).any() else "classification"


def read_target(target: Any, task: str, n_rows: int) -> Target:
    if target is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    name = getattr(target, "name", None)
    name = name if isinstance(name, str) and name else "target"
    cells = as_array(target)
    if cells.ndim == 2 and cells.shape[1] == 1:
        cells = cells[:, 0]
    if cells.shape != (n_rows,):
        raise ValueError(f"The target has shape {cells.shape}; give one value for each of the {n_rows} rows.")
    # NumPy would spell the NaN in a list of labels as "nan".
    listed_text = isinstance(target, list | tuple) and cells.dtype.kind == "U"
    column = from_array(name, np.array(target, object).ravel() if listed_text else cells)
    if column.missing.any():
        rows = np.flatnonzero(column.missing)
        raise ValueError(
            f"The target {name!r} is missing (NaN or empty) in {len(rows):,} of {n_rows:,} rows, "
            f"first in row {rows[0]} (counting from 0). Drop these rows, or fill them in."
        )
    if column.dtype not in ("float", "integer", "boolean", *WORDS):
        raise ValueError(f"The target {name!r} holds dates or times; turn them into numbers or text.")
    if column.dtype == "float" and (huge := np.abs(column.values) > LARGEST).any():
        raise ValueError(
            f"The target {name!r} holds infinity or a value beyond {LARGEST} in row {np.argmax(huge)}; "
            "correct it, or drop the row."
        )
    return _labels(column, cells) if task == "classification" else Target(name, _numbers(column), None)


def _numbers(column: Column) -> np.ndarray:
    if column.dtype not in WORDS:
        return column.values.astype(np.float64)
    try:
        numbers = np.array(column.levels, np.float64)
    except ValueError as error:
        raise ValueError(
            f"The target {column.name!r} must hold numbers ({error}). For labels, use classification."
        ) from None
    return read_target(numbers[column.values], "regression", len(column.values)).values


def _labels(column: Column, cells: np.ndarray) -> Target:
    kind = cells.dtype.kind
    if column.dtype in WORDS:
        return Target(column.name, column.values, np.array(column.levels, cells.dtype if kind == "U" else object))
    if column.dtype == "float" and kind != "u":
        _require_whole(column)
    classes, codes = np.unique(column.values if kind == "O" else cells, return_inverse=True)
    return Target(column.name, codes.astype(np.int32), classes)


def _require_whole(column: Column) -> None:
    if (fractional := column.values != np.floor(column.values)).any():
        raise ValueError(
            f"Unknown label type: the target {column.name!r} is continuous ({column.cell(int(np.argmax(fractional)))}, "
            "for one). Use regression, or give the labels as text."
        )
    if np.abs(column.values).max() >= 2**53:
        raise ValueError(
            f"The target {column.name!r} holds labels with more digits than a float keeps; give them as text."
        )
