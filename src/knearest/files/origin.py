"""What a model remembers of its training file, to read the next one alike and to show rows as their user knows them."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from knearest.files.read import Table
from knearest.files.template import Style, Template
from knearest.model.table_model import TableModel


def origin_of(table: Table, kept: pl.Series) -> dict[str, Any]:
    """The `extra` for a model of the rows in the mask `kept`."""
    return {"name": Path(table.source.name).name, "style": asdict(table.style), "skipped": (~kept).arg_true().to_list()}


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
