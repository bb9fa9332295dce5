"""Checks what users pass in, and brings it to the few forms that kernels are compiled for."""

import sys
from numbers import Integral
from typing import Any

import numpy as np

from knearest.compiled.threads import run_spans

CHUNK_VALUES = 2**17  # copied and checked while they are in cache
MOST_ROWS = 2**31 - 1  # rows are numbered in 32 bits

UINT8, FLOAT32, FLOAT64 = np.dtype(np.uint8), np.dtype(np.float32), np.dtype(np.float64)


def is_sparse(values: Any) -> bool:
    sparse = sys.modules.get("scipy.sparse")  # if it is not loaded, nothing is sparse, and loading it is slow
    return sparse is not None and sparse.issparse(values)


def _converted(values: Any, name: str) -> Any:
    try:
        if is_sparse(values):
            return values.tocsr()
        array = np.asarray(np.ma.filled(values.astype(np.float64), np.nan) if np.ma.isMaskedArray(values) else values)
        return array.astype(np.float64) if array.dtype == object else array
    except (TypeError, ValueError) as error:
        raise ValueError(
            f"{name} must be a table of numbers with no gaps ({error}). AutoKNN takes raw tables."
        ) from None


def as_matrix(values: Any, name: str, columns: int | None = None) -> Any:
    """A 2-D array of real numbers or a CSR matrix, not copied if it is one already."""
    matrix = values if type(values) is np.ndarray and not values.dtype.hasobject else _converted(values, name)
    if matrix.dtype.kind not in "biuf":
        raise ValueError(f"{name} holds {matrix.dtype} values; give real numbers. AutoKNN takes text and dates.")
    if matrix.ndim != 2:
        raise ValueError(
            f"{name} has shape {matrix.shape}; give a 2-D array of rows by columns. "
            "Use reshape(1, -1) for one row, or reshape(-1, 1) for one column."
        )
    if columns is None and 0 in matrix.shape:
        raise ValueError(f"{name} is empty, with shape {matrix.shape}; give at least one row and one column.")
    if columns is not None and matrix.shape[1] != columns:
        raise ValueError(f"{name} has {matrix.shape[1]} columns, but the index has {columns}; give the same columns.")
    return matrix


def exact_dtype(dtype: np.dtype) -> np.dtype:
    """The narrowest of the three stored types that holds values of `dtype` as float64 would."""
    if dtype.itemsize == 1 and dtype.kind in "bu":
        return UINT8
    return FLOAT32 if dtype.itemsize <= (4 if dtype.kind == "f" else 2) else FLOAT64


def bad_value(name: str, value: float, row: int, column: int) -> ValueError:
    if np.isnan(value):
        cure = "Fill or drop it, or use metric='nan_euclidean' or the AutoKNN classes, which allow gaps."
        return ValueError(f"{name} contains NaN, at row {row}, column {column}. {cure}")
    return ValueError(f"{name} contains infinity, at row {row}, column {column}. Replace it or drop the row.")


def check_values(block: np.ndarray, name: str, first_row: int, gaps: bool) -> None:
    if block.dtype.kind == "f":
        good = ~np.isinf(block) if gaps else np.isfinite(block)
        if not good.item(first_bad := good.argmin()):
            row, column = divmod(int(first_bad), block.shape[1])
            raise bad_value(name, block[row, column], first_row + row, column)


def copy_checked(
    matrix: np.ndarray, out: np.ndarray, name: str, first_row: int, gaps: bool, boolean: bool, threads: int
) -> None:
    """Copy `matrix` to `out`, as ones and zeros if `boolean`. NaN is refused unless `gaps`, and infinity always."""

    def copy(start: int, stop: int) -> None:
        block = matrix[start:stop]
        if out is not matrix:
            out[start:stop] = block != 0 if boolean and block.dtype != bool else block
        check_values(block if boolean else out[start:stop], name, first_row + start, gaps)

    run_spans(copy, len(matrix), CHUNK_VALUES // matrix.shape[1], threads)


def canonical_csr(matrix: Any, name: str, first_row: int, keep_zeros: bool = False) -> Any:
    """A checked float64 copy in CSR form, with each row's columns in order and none repeated."""
    from scipy import sparse  # slow to import, and already loaded if anything is sparse

    rows = (matrix if is_sparse(matrix) else sparse.csr_array(matrix, dtype=np.float64)).astype(np.float64)
    rows.check_format()
    if not rows.has_canonical_format:
        rows.sum_duplicates()
    if not keep_zeros and not rows.data.all():
        rows.eliminate_zeros()
    if (bad := (~np.isfinite(rows.data)).nonzero()[0]).size:
        row = np.searchsorted(rows.indptr, bad[0], side="right") - 1
        raise bad_value(name, rows.data[bad[0]], first_row + row, rows.indices[bad[0]])
    return rows


def stacked(rows: Any, more: Any) -> Any:
    """`rows` and then `more`, in the form of `rows`."""
    if not is_sparse(rows):
        return np.vstack([rows, more.toarray() if is_sparse(more) else more])
    return sys.modules["scipy.sparse"].vstack([rows, type(rows)(more)], format="csr")


def check_row_count(count: int) -> None:
    if count > MOST_ROWS:
        raise ValueError(f"An index holds at most {MOST_ROWS:,} rows, not {count:,}; split them over several.")


def check_k(k: Any) -> int:
    if (type(k) is not int and (not isinstance(k, Integral) or isinstance(k, bool))) or k < 1:
        raise ValueError(f"k is {k!r}; give a whole number of neighbours, at least 1.")
    return int(k)


def check_radii(radius: Any, queries: int) -> np.ndarray:
    """One radius for each query, as a view if they are all the same."""
    if type(radius) is float and radius >= 0:
        return np.ndarray(queries, np.float64, np.array(radius), strides=(0,))
    radii = np.asarray(radius)
    if radii.dtype.kind not in "iuf" or radii.shape not in ((), (1,), (queries,)) or not (radii >= 0).all():
        raise ValueError(
            f"radius is {radius!r}; give a number that is at least 0, or one for each of the {queries} queries."
        )
    return np.broadcast_to(radii.astype(np.float64), queries)
