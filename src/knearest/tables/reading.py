"""Copies a pandas or Polars table, or an array, into `Column`s, so that later edits of the caller's change nothing.

Polars' thread pool hangs in a forked child, so nothing here may use it, as `fill_null` and `sort` would.
"""

import datetime
import decimal
import sys
from collections import Counter
from collections.abc import Callable, Iterable
from numbers import Integral, Real
from typing import TYPE_CHECKING, Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from knearest.tables.columns import Column, Table, spell

if TYPE_CHECKING:
    import polars as pl

FEW_CELLS = 1000  # of text are coded sooner in Python than by a call to the frame's library


class Source(NamedTuple):
    """A table that has not been copied yet, so that columns which nobody needs cost nothing."""

    names: list[str]
    named: bool
    n_rows: int
    read: Callable[[int], Column]  # the column at a position


def open_table(table: Any) -> Source:
    """For anything that narwhals takes for a data frame, and for an array or a list of rows."""
    if isinstance(table, Table):
        return Source([column.name for column in table.columns], table.named, table.n_rows, table.columns.__getitem__)
    if hasattr(table, "tocsr"):
        raise TypeError("AutoKNN takes dense tables, not sparse ones; call .toarray(), or use KNeighborsClassifier.")
    if nw.dependencies.is_pandas_dataframe(table):
        labels, series = table.columns.tolist(), [each for _, each in table.items()]
        named = any(isinstance(label, str) for label in labels)
        names = list(map(str, labels)) if named else _numbered(len(labels))
        return Source(names, named, len(table), lambda place: _from_pandas(names[place], series[place]))
    if (frame := _as_polars(table)) is not None:
        return Source(frame.columns, True, len(frame), lambda place: _from_polars(frame.to_series(place)))
    array = np.array(table, dtype=object) if isinstance(table, list | tuple) else as_array(table)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a table of rows and columns, but got shape {array.shape}. Reshape your data: "
            "array.reshape(-1, 1) makes one column, and array.reshape(1, -1) one row. "
            "Give dicts as a pandas or Polars DataFrame."
        )
    names = _numbered(array.shape[1])
    return Source(names, False, len(array), lambda place: from_array(names[place], array[:, place]))


def read_table(table: Any) -> Table:
    """Every column of what `open_table` takes."""
    names, named, n_rows, read = open_table(table)
    if not names:
        raise ValueError(f"The table has 0 feature(s) (shape={n_rows, 0}) while a minimum of 1 is required.")
    require_distinct(names)
    return Table([read(place) for place in range(len(names))], named)


def require_distinct(names: Iterable[str]) -> None:
    if repeated := [name for name, count in Counter(names).items() if count > 1]:
        raise ValueError(f"The table has more than one column named {repeated[0]!r}; rename or drop one.")


def as_array(cells: Any) -> np.ndarray:
    """`np.asarray`, except that a masked cell is a gap, not whatever lies under the mask."""
    if isinstance(cells, np.ma.MaskedArray) and cells.mask.any():
        return np.where(cells.mask, None, cells.data)  # type: ignore[call-overload]
    return np.asarray(cells)


def from_array(name: str, cells: np.ndarray, missing: np.ndarray | None = None) -> Column:
    """A column from a one-dimensional array of any dtype."""
    kind = cells.dtype.kind
    if kind == "c":
        raise ValueError(f"Complex data not supported: split column {name!r} into its real and imaginary parts.")
    if kind not in "biufmM":
        return _from_objects(name, (cells.astype(str) if kind == "S" else cells).tolist())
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


def _as_polars(table: Any) -> "pl.DataFrame | None":
    if nw.dependencies.is_polars_dataframe(table):
        return table
    frame = nw.from_native(table, pass_through=True)
    frame = frame.collect() if isinstance(frame, nw.LazyFrame) else frame
    return frame.to_polars() if isinstance(frame, nw.DataFrame) else None


def _numbered(count: int) -> list[str]:
    return [f"x{place}" for place in range(count)]


def _is_gap(value: Any) -> bool:
    """True for None, NaN, NaT and pandas' NA."""
    pandas = sys.modules.get("pandas")
    return value is None or (pandas is not None and value is pandas.NA) or bool(value != value)


def _factorize(cells: list[Any]) -> tuple[np.ndarray, list[Any]]:
    """Each cell's position among the distinct cells, and those cells."""
    position = {cell: code for code, cell in enumerate(dict.fromkeys(cells))}
    return np.fromiter(map(position.__getitem__, cells), np.int32, len(cells)), list(position)


def _from_codes(name: str, dtype: str, codes: np.ndarray, distinct: list[Any]) -> Column:
    """A column of words from positions in `distinct`, where -1 is a gap. Blank text is a gap too."""
    words = distinct
    if set(map(type, distinct)) != {str}:  # values that differ, such as 3 and "3", may be spelt alike
        merged, words = _factorize(["" if _is_gap(value) else spell(value) for value in distinct])
        codes = np.append(merged, -1)[codes]
    kept = [code for code, word in enumerate(words) if word.strip()]
    if dtype != "ordered":
        kept.sort(key=words.__getitem__)
    level_of_code = np.full(len(words) + 1, -1, np.int32)
    level_of_code[kept] = np.arange(len(kept))
    values = level_of_code[codes]
    return Column(name, dtype, np.maximum(values, 0), values < 0, tuple(map(words.__getitem__, kept)))


def _from_objects(name: str, cells: list[Any]) -> Column:
    try:
        codes, distinct = _factorize(cells)
    except TypeError:
        raise TypeError(
            f"Column {name!r} holds lists or other containers, but each argument must be a string, a number or a "
            "date; spread it over several columns, or drop it."
        ) from None
    distinct = [value if type(value) is str or not _is_gap(value) else None for value in distinct]
    present = [value for value in distinct if value is not None]
    if (typed := _typed(present)) is None:
        return _from_codes(name, "string", codes, distinct)
    missing, values = np.array([value is None for value in distinct], bool), np.zeros(len(distinct), typed.dtype)
    values[~missing] = typed
    column = from_array(name, values[codes], missing[codes])
    return column._replace(dtype="time") if present and isinstance(present[0], datetime.time) else column


def _typed(values: list[Any]) -> np.ndarray | None:
    """The values as an array of their common type, if it is not text. A time of day is the span since midnight."""
    types = set(map(type, values))

    def all_are(wanted: Any) -> bool:
        return all(issubclass(found, wanted) for found in types)

    if all_are(bool | np.bool_):
        return np.array(values, bool)
    if all_are(datetime.timedelta | np.timedelta64):
        return np.array(values, "timedelta64[us]")
    if all_are(Integral) and all(abs(value) < 2**63 for value in values):
        return np.array(values, np.int64)
    if all_are(Real | decimal.Decimal):
        return np.array(values, np.float64)
    if all_are(datetime.date | np.datetime64):
        return np.array(list(map(_in_utc, values)), "datetime64[D]" if types == {datetime.date} else "datetime64[us]")
    if all_are(datetime.time):
        return np.array([((t.hour * 60 + t.minute) * 60 + t.second) * 10**6 + t.microsecond for t in values], "m8[us]")
    return None


def _in_utc(moment: Any) -> Any:
    return moment.astimezone(datetime.UTC).replace(tzinfo=None) if getattr(moment, "tzinfo", None) else moment


def _from_pandas(name: str, series: Any) -> Column:
    if isinstance(dtype := series.dtype, np.dtype):
        return from_array(name, series.to_numpy())
    cells = series.array
    if dtype.name == "category" and dtype.ordered:
        return _from_codes(name, "ordered", cells.codes, dtype.categories.tolist())
    if dtype.name == "category" or dtype.name.startswith(("str", "large_string")):
        if len(cells) < FEW_CELLS:
            codes, distinct = _factorize(list(cells))
        else:
            codes, found = cells.factorize()
            distinct = found.to_numpy(object).tolist()
        return _from_codes(name, "category" if dtype.name == "category" else "string", codes, distinct)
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


def _from_polars(series: "pl.Series") -> Column:
    import polars as pl

    name, dtype = series.name, series.dtype
    if isinstance(dtype, pl.Enum):
        return _from_codes(name, "ordered", _filled(series.to_physical(), -1, np.int64), dtype.categories.to_list())
    if dtype == pl.String or dtype == pl.Categorical:
        words = "string" if dtype == pl.String else "category"
        if len(series) < FEW_CELLS:
            return _from_codes(name, words, *_factorize(series.to_list()))
        own = pl.Categories.random()  # a column's categories may be shared with others, and be far more than it uses
        coded = series.cast(pl.String).cast(pl.Categorical(own))
        return _from_codes(name, words, _filled(coded.to_physical(), -1, np.int64), own.to_series().to_list())
    if dtype.is_float() or (dtype.is_temporal() and dtype != pl.Time):
        return from_array(name, series.to_numpy())
    if dtype == pl.Boolean or (dtype.is_integer() and dtype not in (pl.Int128, pl.UInt128)):
        return from_array(name, _filled(series, 0), series.is_null().to_numpy().copy() if series.has_nulls() else None)
    return _from_objects(name, series.to_list())


def _filled(series: "pl.Series", filler: int, dtype: Any = None) -> np.ndarray:
    """Integers or booleans with `filler` for each null, which `to_numpy` would make floats or objects of."""
    if not series.has_nulls():
        return np.asarray(series.to_numpy(), dtype)
    present = series.drop_nulls().to_numpy()
    cells = np.full(len(series), filler, dtype or present.dtype)
    cells[~series.is_null().to_numpy()] = present
    return cells
