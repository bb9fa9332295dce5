"""A table as plain NumPy columns, which `reading` makes of a user's. What follows needs no data frame library."""

import datetime
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

if TYPE_CHECKING:
    import polars as pl

MICROSECONDS_PER_DAY = 86_400_000_000
WORDS = ("string", "category", "ordered")  # stored as int32 positions in `levels`
MOMENTS = ("date", "datetime")  # stored as int64 microseconds since 1970, in UTC
SPANS = ("duration", "time")  # stored as int64 microseconds
DTYPES = ("float", "integer", "boolean", *MOMENTS, *SPANS, *WORDS)


class Column(NamedTuple):
    """One column as the user gave it. `values` is 0 wherever `missing` is true."""

    name: str
    dtype: str
    values: np.ndarray
    missing: np.ndarray
    levels: tuple[str, ...] = ()  # distinct, and sorted unless the dtype is "ordered"

    def take(self, rows: np.ndarray) -> "Column":
        return self._replace(values=self.values[rows], missing=self.missing[rows])

    def numbers(self) -> np.ndarray:
        """The values as float64, with NaN in the gaps."""
        return np.where(self.missing, np.nan, self.values)

    def cell(self, row: int) -> str:
        """One value, spelt for a message."""
        value = self.values[row]
        if self.dtype in WORDS:
            return self.levels[value]
        if self.dtype in MOMENTS:
            return str(np.datetime_as_string(value.astype("datetime64[us]"), unit="auto"))
        return str(datetime.timedelta(microseconds=int(value))) if self.dtype in SPANS else spell(value)


class Table(NamedTuple):
    """Columns of one length. An array's are called x0, x1, ..., and are matched by position."""

    columns: list[Column]
    named: bool

    @property
    def n_rows(self) -> int:
        return len(self.columns[0].values)

    def take(self, rows: np.ndarray) -> "Table":
        return Table([column.take(rows) for column in self.columns], self.named)

    def to_polars(self) -> "pl.DataFrame":
        import polars as pl

        return pl.DataFrame({_as_utf8(column.name): _to_series(column) for column in self.columns})


def spell(value: Any) -> str:
    """A category's name. 3 and 3.0 are one category, since a gap turns a column of integers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value)


def _as_utf8(text: str) -> str:
    """Python's strings may hold halves of surrogate pairs, as from undecodable file names, which Polars refuses."""
    return text.encode(errors="backslashreplace").decode()


def _to_series(column: Column) -> "pl.Series":
    import polars as pl

    if column.dtype in WORDS:
        used, places = np.unique(column.values[~column.missing], return_inverse=True)
        words = [_as_utf8(column.levels[code]) for code in used.tolist()]
        codes = np.full(len(column.values), len(words))
        codes[~column.missing] = places
        dtype: Any = pl.String if column.dtype == "string" else pl.Categorical
        if column.dtype == "ordered":
            dtype = pl.Enum(map(_as_utf8, column.levels))
        return pl.Series(np.array([*words, None], object)[codes].tolist(), dtype=dtype)
    series = pl.Series(column.values * 1000 if column.dtype == "time" else column.values)  # its times are nanoseconds
    if column.missing.any():
        series = series.scatter(np.flatnonzero(column.missing), None)
    if column.dtype in MOMENTS:
        series = series.cast(pl.Datetime("us"))
        return series.cast(pl.Date) if column.dtype == "date" else series
    if column.dtype in SPANS:
        return series.cast(pl.Time if column.dtype == "time" else pl.Duration("us"))
    return series
