"""What a model remembers of its training file, to read the next one alike and to show rows as their user knows them."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from knearest.files.read import Table
from knearest.files.template import Style, Template
from knearest.model.file import load_model
from knearest.model.table_model import TableModel
from knearest.storage.container import checking


def origin_of(table: Table, kept: pl.Series) -> dict[str, Any]:
    """The `extra` for a model of the rows in the mask `kept`."""
    return {"name": Path(table.source.name).name, "style": asdict(table.style), "skipped": (~kept).arg_true().to_list()}


def open_model(path: Path) -> TableModel:
    """A saved model. Its `extra` is free to a Python caller, so `load_model` leaves checking the origin to this."""
    model = load_model(path)
    with checking(path):
        for part in fields(style := Style(**model.extra.get("style", {}))):
            value = getattr(style, part.name)
            items = value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
            kind = str | None if part.name == "separator" else type(getattr(Style(), part.name))
            if not isinstance(value, kind) or not all(isinstance(item, str) for item in items):
                raise ValueError(f"what it says of its training file's {part.name} is unsound")
        file_rows(model, np.arange(model.n_rows))
    return model


def template_of(model: TableModel, *, with_target: bool = False) -> Template:
    """The columns that `model` needs in a new file, and how its training file was written."""
    rows = model.training_rows()[[column.name for column in model.columns if column.used]]
    if with_target:
        rows = rows.with_columns(pl.Series(model.target_name, model.targets.tolist()))
    return Template(rows, Style(**model.extra.get("style", {})), model.target_name)


def file_rows(model: TableModel, rows: np.ndarray) -> np.ndarray:
    """The numbers, from 1, that training rows have in their file, where rows without a target count too."""
    skipped = model.extra.get("skipped", [])
    return np.delete(np.arange(1, model.n_rows + len(skipped) + 1), skipped)[rows]


def name_column(model: TableModel) -> list[str]:
    """The name or id, if there is one, that tells the user which row is which. It plays no part in the distance."""
    return [column.name for column in model.columns if column.kind in ("id", "text")][:1]


def by_weight(model: TableModel) -> list[str]:
    """The columns in the distance, the weightiest first."""
    return sorted(model.column_weights, key=lambda name: -model.column_weights[name])
