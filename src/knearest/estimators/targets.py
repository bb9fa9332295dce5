"""Checks what comes with the rows: labels, or values."""

import warnings
from collections import defaultdict
from functools import reduce
from itertools import count
from numbers import Real
from typing import Any, NoReturn

import numpy as np
from scipy.sparse import issparse
from sklearn.exceptions import DataConversionWarning
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_array

from knearest.voting.classes import numbered

CHUNK_LABELS = 2**16  # held as Python objects at a time


def _target_array(y: Any, n_rows: int) -> np.ndarray:
    if y is None:
        raise ValueError("This estimator requires y to be passed, but the target y is None.")
    y = y.toarray() if issparse(y) else np.asarray(y)
    if y.ndim not in (1, 2) or not y.size or y.dtype.kind == "c":
        y = check_array(y, ensure_2d=False, dtype=None, input_name="y")
    if len(y) != n_rows:
        raise ValueError(
            f"Found input variables with inconsistent numbers of samples: [{n_rows}, {len(y)}]. "
            "Give one target for each row of X."
        )
    return y


def checked_values(y: Any, n_rows: int) -> np.ndarray:
    """Finite float64 targets, (rows,) or (rows, outputs)."""
    y = _target_array(y, n_rows)
    try:
        values = y.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise ValueError(f"y must hold a number for every row ({error}); for labels, use a classifier.") from None
    if not np.isfinite(values).all():
        row = np.nonzero(~np.isfinite(values))[0][0]
        fault = "NaN" if np.isnan(values[row]).any() else "infinity"
        raise ValueError(f"Input y contains {fault}, first at row {row}; drop the rows that have no finite target.")
    return values


def encoded_labels(y: Any, n_rows: int) -> list[tuple[np.ndarray, np.ndarray]]:
    """For each output, its sorted classes and each row's place among them, as int32."""
    y = _target_array(y, n_rows)
    if y.ndim == 2 and y.shape[1] == 1:
        warnings.warn(
            "A column-vector y was passed when a 1d array was expected. Pass y.ravel().",
            DataConversionWarning,
            stacklevel=4,
        )
    return [_encode(column) for column in y.reshape(n_rows, -1).T]


def _encode(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    classes, codes = _encode_objects(labels) if labels.dtype.kind in "OUT" else numbered(labels)
    is_float = classes.dtype.kind == "f"
    if is_float and not np.isfinite(classes).all():
        checked_values(classes[codes], len(codes))  # names the row
    fractions = is_float and (classes % 1).any()
    if fractions or classes.dtype.kind == "S" or (len(codes) > 20 and len(classes) > len(codes) / 2):
        check_classification_targets(classes[codes])  # refuses fractions and bytes; warns of what looks like regression
    return classes, codes


def _encode_objects(labels: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Hashes the labels, and then judges and sorts only the distinct ones."""
    seen: dict[Any, int] = defaultdict(count().__next__)
    codes = np.empty(len(labels), np.int32)
    try:
        for start in range(0, len(labels), CHUNK_LABELS):
            some = labels[start : start + CHUNK_LABELS].tolist()
            codes[start : start + len(some)] = np.fromiter(map(seen.__getitem__, some), np.int32, len(some))
    except TypeError:  # one cannot be hashed
        _refuse_stray_label(labels)
    if all(isinstance(label, str) for label in seen):
        texts = sorted(seen)
        places = np.argsort([seen[text] for text in texts]).astype(np.int32)
        return np.array(texts, labels.dtype), places[codes]
    if not all(isinstance(label, Real | np.bool_) for label in seen):
        _refuse_stray_label(labels)
    classes, places = numbered(np.array(list(seen)))
    return classes, places[codes]


def _refuse_stray_label(labels: np.ndarray) -> NoReturn:
    kind = str if any(isinstance(label, str) for label in labels) else Real
    row = next((row for row, label in enumerate(labels) if not isinstance(label, kind)), 0)
    raise ValueError(
        f"Unknown label type: y holds {labels[row]!r} at row {row}. Give labels that are all text or all whole "
        "numbers, and drop the rows that have none (None or NaN)."
    ) from None


def merged_classes(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """The sorted union of two sets of classes."""
    if (known.dtype.kind in "OUT") != (new.dtype.kind in "OUT"):
        raise ValueError(
            f"Mix of label input types: {known[:1].tolist()[0]!r} and {new[:1].tolist()[0]!r}. "
            "Give labels that are all text or all numbers."
        )
    return known if np.isin(new, known).all() else np.union1d(known, new)


def joined_labels(parts: list[tuple[np.ndarray, np.ndarray]]) -> tuple[np.ndarray, np.ndarray]:
    """Several pairs of classes and codes as one, with the rows in the same order."""
    classes = reduce(merged_classes, (own for own, _ in parts))
    recoded = [
        codes if len(own) == len(classes) else np.searchsorted(classes, own).astype(np.int32)[codes]
        for own, codes in parts
    ]
    return classes, np.concatenate(recoded)
