"""Checks the weights that users give to rows and to classes."""

from collections.abc import Mapping
from typing import Any

import numpy as np

HEAVIEST = 1e30  # far beyond any count, and low enough that no sum of votes overflows


def checked_sample_weight(sample_weight: Any, n_rows: int) -> np.ndarray | None:
    """A float64 copy, (rows,), finite and not negative."""
    if sample_weight is None:
        return None
    weights = np.array(sample_weight, np.float64)
    if weights.ndim == 0:
        weights = np.full(n_rows, weights)
    if weights.shape != (n_rows,):
        raise ValueError(f"sample_weight has shape {weights.shape}; give one weight for each of the {n_rows} rows.")
    if not (weights.min() >= 0 and weights.max() <= HEAVIEST):
        raise ValueError(f"sample_weight holds a negative, NaN or huge value; give counts from 0 to {HEAVIEST:g}.")
    return weights


def one_for_each_output(class_weight: Any, n_outputs: int) -> list[Any]:
    class_weights = class_weight if isinstance(class_weight, list) else [class_weight] * n_outputs
    if len(class_weights) != n_outputs:
        raise ValueError(f"class_weight lists {len(class_weights)} outputs, but y has {n_outputs}; give one for each.")
    return class_weights


def class_scales(class_weight: Any, classes: np.ndarray, class_masses: np.ndarray) -> np.ndarray | None:
    """What each class's votes are multiplied by, (classes,)."""
    if class_weight is None:
        return None
    if class_weight == "balanced":
        even_share = class_masses.sum() / np.count_nonzero(class_masses)
        return np.divide(even_share, class_masses, out=np.ones(len(classes)), where=class_masses > 0)
    if not isinstance(class_weight, Mapping):
        raise ValueError(f"class_weight holds {class_weight!r}; give 'balanced' or a dict from label to weight.")
    labels = classes.tolist()
    # A stray key is harmless when a fold lacks its class, but is a misspelling when some class goes unnamed.
    if (strays := class_weight.keys() - labels) and (unnamed := set(labels) - class_weight.keys()):
        raise ValueError(
            f"class_weight names {sorted(strays, key=str)}, which y does not hold, and not {sorted(unnamed)}; "
            "spell its keys as the labels are, or give every class a weight."
        )
    scales = np.array([class_weight.get(label, 1.0) for label in labels], np.float64)
    if not (scales.min() >= 0 and scales.max() <= HEAVIEST):
        raise ValueError(f"class_weight holds a negative, NaN or huge value; give weights from 0 to {HEAVIEST:g}.")
    return scales
