"""The lines that `predict` writes."""

from collections.abc import Iterator
from dataclasses import dataclass

import polars as pl

from knearest.files.names import find_names
from knearest.files.options import ReadOptions, TableError
from knearest.files.origin import template_of
from knearest.files.read import Table, stream_table
from knearest.model.results import Predictions
from knearest.model.table_model import TableModel
from knearest.tables.fields import CellWarning


@dataclass(frozen=True)
class Request:
    """What is asked about each row. It travels to Dask's workers, so it holds no model and no file."""

    reading: ReadOptions
    keep: list[str]
    keep_all: bool
    probabilities: bool
    coverage: float | None
    warnings: bool

    def answers(self, model: TableModel, table: str) -> Iterator[tuple[Table, pl.DataFrame, list[CellWarning]]]:
        """Each block of a file, with its lines of output and its warnings."""
        if self.probabilities and model.classes is None:
            raise TableError("This model predicts numbers, not classes. --coverage 0.9 gives intervals instead.")
        for block in stream_table(table, self.reading, like=template_of(model)):
            asked = find_names(self.keep, block.cells.columns, block.source.name)
            kept = block.cells if self.keep_all else block.cells.select(asked)
            predicted = model.predict(block.frame, probabilities=self.probabilities, coverage=self.coverage)
            yield block, _beside(kept, pl.DataFrame(self._columns(model, predicted))), predicted.warnings

    def _columns(self, model: TableModel, predicted: Predictions) -> list[pl.Series]:
        values = predicted.values
        columns = [pl.Series("prediction", values.tolist() if values.dtype == object else values)]
        labels = [] if model.classes is None else list(map(str, model.classes.tolist()))
        if predicted.probabilities is not None:
            columns += [pl.Series(f"probability_{it}", predicted.probabilities[:, at]) for at, it in enumerate(labels)]
        if predicted.intervals is not None:
            columns += [pl.Series("lower", predicted.intervals[:, 0]), pl.Series("upper", predicted.intervals[:, 1])]
        if predicted.sets is not None:
            members = [pl.when(pl.Series(predicted.sets[:, at])).then(pl.lit(it)) for at, it in enumerate(labels)]
            columns.append(pl.select(set=pl.concat_str(members, separator=" | ", ignore_nulls=True)).to_series())
        if self.warnings:
            texts: list[str | None] = [None] * len(values)
            for warning in predicted.warnings:
                texts[warning.row] = "; ".join(filter(None, [texts[warning.row], warning.message]))
            columns.append(pl.Series("warnings", texts, pl.String))
        return columns


def _beside(kept: pl.DataFrame, results: pl.DataFrame) -> pl.DataFrame:
    """A kept column that has a result's name, as in a file of earlier predictions, gets input_ in front."""
    for name in set(kept.columns).intersection(results.columns):
        other = f"input_{name}"
        while other in kept:
            other = f"input_{other}"
        kept = kept.rename({name: other})
    return pl.DataFrame([*kept, *results])
