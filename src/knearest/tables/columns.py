"""Copies a pandas or Polars table, or an array, into plain NumPy columns, and back.

Everything after this file works on `Column`, so it needs no data frame library and keeps working after a fork.
"""

import datetime
import decimal
import sys
from collections import Counter
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

if TYPE_CHECKING:
    import polars as pl

MICROSECONDS_PER_DAY = 86_400_000_000
FEW_CELLS = 5000  # of text are coded faster in Python than by a call to the frame's library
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
    levels: tuple[str, ...] = ()  # sorted, unless the dtype is "ordered"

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

        return pl.DataFrame({column.name: _to_series(column) for column in self.columns})


def spell(value: Any) -> str:
    """A category's name. 3 and 3.0 are one category, since a gap turns a column of integers into floats."""
    if isinstance(value, float | np.floating) and float(value).is_integer() and abs(float(value)) < 1e16:
        return str(int(value))
    return str(value)


def is_gap(value: Any) -> bool:
    """True for None, NaN, NaT and pandas' NA."""
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def read_table(table: Any) -> Table:
    """Copy `table`, so that later edits of the caller's change nothing."""
    if isinstance(table, Table):
        return table
    if hasattr(table, "tocsr"):
        raise TypeError("AutoKNN takes dense tables, not sparse ones; call .toarray(), or use KNeighborsClassifier.")
    if nw.dependencies.is_pandas_dataframe(table):
        named = any(isinstance(name, str) for name in table.columns)
        names = [str(name) if named else f"x{place}" for place, name in enumerate(table.columns)]
        columns = [_from_pandas(name, series) for name, (_, series) in zip(names, table.items(), strict=True)]
        shape = table.shape
    elif isinstance(frame := nw.from_native(table, pass_through=True), nw.DataFrame | nw.LazyFrame):
        frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
        columns, named, shape = [_from_narwhals(series) for series in frame.iter_columns()], True, frame.shape
    else:
        array = np.array(table, dtype=object) if isinstance(table, list | tuple) else np.asarray(table)
        if array.ndim != 2:
            raise ValueError(
                f"Expected a table of rows and columns, but got shape {array.shape}. Reshape your data: "
                "array.reshape(-1, 1) makes one column, and array.reshape(1, -1) one row."
            )
        columns, named, shape = (
            [from_array(f"x{place}", cells) for place, cells in enumerate(array.T)],
            False,
            array.shape,
        )
    if not columns:
        raise ValueError(f"The table has 0 feature(s) (shape={shape}) while a minimum of 1 is required.")
    if repeated := [name for name, count in Counter(column.name for column in columns).items() if count > 1]:
        raise ValueError(f"The table has more than one column named {repeated[0]!r}; rename or drop one.")
    return Table(columns, named)


def from_array(name: str, cells: np.ndarray, missing: np.ndarray | None = None) -> Column:
    """A column from a one-dimensional array of any dtype."""
    kind = cells.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into its real and imaginary parts.")
    if kind not in "biufmM":
        return _from_objects(name, cells)
    if missing is None:
        missing = np.isnan(cells) if kind in "fmM" else np.zeros(len(cells), bool)
    if kind in "mM":
        dtype = "duration" if kind == "m" else "date" if cells.dtype == "datetime64[D]" else "datetime"
        values = cells.astype(f"{kind}8[us]").view(np.int64)
    elif kind == "f" or (kind == "u" and cells.max(initial=0) >= 2**63):
        dtype, values = "float", cells.astype(np.float64)
    else:
        dtype, values = ("boolean", cells.astype(bool)) if kind == "b" else ("integer", cells.astype(np.int64))
    values[missing] = 0
    return Column(name, dtype, values, missing)


def from_codes(name: str, dtype: str, codes: np.ndarray, distinct: list[Any]) -> Column:
    """A column of words from positions in `distinct`, where -1 is a gap. Blank text is a gap too."""
    words = ["" if is_gap(value) else spell(value) for value in distinct]
    used = np.bincount(codes + 1, minlength=len(words) + 1)[1:] > 0
    kept = {word: None for word, seen in zip(words, used, strict=True) if (seen or dtype == "ordered") and word.strip()}
    levels = tuple(kept if dtype == "ordered" else sorted(kept))
    position = {level: code for code, level in enumerate(levels)}
    codes = np.array([position.get(word, -1) for word in words] + [-1], np.int32)[codes]
    return Column(name, dtype, np.maximum(codes, 0), codes < 0, levels)


def factorize(cells: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct cells, and those cells."""
    position = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(position.__getitem__, cells), np.int32, len(cells)), list(position)


def _from_objects(name: str, cells: np.ndarray) -> Column:
    try:
        codes, distinct = factorize((cells.astype(str) if cells.dtype.kind == "S" else cells).tolist())
    except TypeError:
        raise TypeError(
            f"Column {name!r} holds lists or other containers, but each argument must be a string, a number or a "
            "date; spread it over several columns, or drop it."
        ) from None
    missing = np.array([is_gap(value) for value in distinct], bool)
    present = [value for value, gap in zip(distinct, missing, strict=True) if not gap]
    types = set(map(type, present))

    def all_are(wanted: Any) -> bool:
        return all(issubclass(found, wanted) for found in types)

    dtype = None
    if all_are(bool | np.bool_):
        typed = np.array(present, bool)
    elif all_are(Integral) and all(abs(value) < 2**63 for value in present):
        typed = np.array(present, np.int64)
    elif all_are(Real | decimal.Decimal):
        typed = np.array(present, np.float64)
    elif all_are(datetime.date | np.datetime64):
        typed = np.array(list(map(_in_utc, present)), "datetime64[D]" if types == {datetime.date} else "datetime64[us]")
    elif all_are(datetime.timedelta):
        typed = np.array(present, "timedelta64[us]")
    elif all_are(datetime.time):
        dtype = "time"
        typed = np.array([((t.hour * 60 + t.minute) * 60 + t.second) * 10**6 + t.microsecond for t in present])
    else:
        return from_codes(name, "string", codes, distinct)
    values = np.zeros(len(distinct), typed.dtype)
    values[~missing] = typed
    column = from_array(name, values[codes], missing[codes])
    return column._replace(dtype=dtype or column.dtype)


def _in_utc(moment: Any) -> Any:
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


def _from_pandas(name: str, series: Any) -> Column:
    dtype = series.dtype
    if dtype.name == "category":
        words = "ordered" if dtype.ordered else "category"
        return from_codes(name, words, series.array.codes.astype(np.int32), dtype.categories.tolist())
    if isinstance(dtype, np.dtype):
        return from_array(name, series.to_numpy())
    if dtype.name.startswith("str"):
        codes, distinct = series.factorize()
        return from_codes(name, "string", codes, distinct.tolist())
    if dtype.name.startswith("period"):
        return from_array(name, series.dt.to_timestamp().to_numpy())
    if dtype.name.startswith("datetime64"):
        return from_array(name, series.dt.tz_convert(None).to_numpy())
    if dtype.kind == "f":
        return from_array(name, series.to_numpy(np.float64, na_value=np.nan))
    if dtype.kind in "biu":
        plain = {"b": np.bool_, "i": np.int64, "u": np.uint64}[dtype.kind]
        return from_array(name, series.to_numpy(plain, na_value=plain(0)), series.isna().to_numpy().copy())
    return from_array(name, series.to_numpy(object))


def _from_narwhals(series: Any) -> Column:
    name, dtype = series.name, series.dtype
    if isinstance(dtype, nw.Enum | nw.Categorical | nw.String):
        ordered = list(dtype.categories) if isinstance(dtype, nw.Enum) else []
        words = "ordered" if ordered else "category" if dtype == nw.Categorical else "string"
        if len(series) - series.null_count() < FEW_CELLS:
            codes, distinct = factorize(ordered + series.to_list())
            return from_codes(name, words, codes[len(ordered) :], distinct)
        texts = series.cast(nw.String).fill_null("")
        distinct = list(dict.fromkeys(ordered + texts.unique().to_list()))
        codes = texts.replace_strict(distinct, list(range(len(distinct))), return_dtype=nw.Int32).to_numpy()
        return from_codes(name, words, codes, distinct)
    if dtype.is_float() or dtype in (nw.Datetime, nw.Date, nw.Duration):
        return from_array(name, series.to_numpy())
    if dtype == nw.Boolean or (dtype.is_integer() and dtype not in (nw.Int128, nw.UInt128)):
        filled = series.fill_null(False if dtype == nw.Boolean else 0)
        return from_array(name, filled.to_numpy(), series.is_null().to_numpy().copy())
    return from_array(name, np.fromiter(series.to_list(), object, len(series)))


def _to_series(column: Column) -> "pl.Series":
    import polars as pl

    series = pl.Series(column.values)
    if column.missing.any():
        series = series.scatter(np.flatnonzero(column.missing), None)
    if column.dtype in WORDS:
        used, places = np.unique(column.values, return_inverse=True)
        words = pl.Series([column.levels[code] for code in used] if column.levels else [None], dtype=pl.String)
        series = words.gather(pl.Series(places).scatter(np.flatnonzero(column.missing), None))
        if column.dtype == "string":
            return series
        return series.cast(pl.Enum(column.levels) if column.dtype == "ordered" else pl.Categorical)
    if column.dtype in MOMENTS:
        return series.cast(pl.Datetime("us")).cast(pl.Date if column.dtype == "date" else pl.Datetime("us"))
    if column.dtype in SPANS:
        return series.cast(pl.Duration("us")) if column.dtype == "duration" else (series * 1000).cast(pl.Time)
    return series
