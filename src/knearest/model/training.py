"""The training data twice over: as the user gave it, and as the examples that tuning and voting see."""

from typing import Any, NamedTuple

import numpy as np

from knearest.tables.reading import read_table
from knearest.tables.schema import Schema
from knearest.tables.targets import Target, read_target
from knearest.tuning.examples import Examples, class_order, fingerprints
from knearest.tuning.settings import Settings
from knearest.voting.masses import checked_sample_weight, class_scales


class Training(NamedTuple):
    schema: Schema
    target: Target
    sample_weight: np.ndarray | None
    settings: Settings
    examples: Examples
    rows: np.ndarray  # for each example, its row in the user's table; rows of no weight are absent
    class_order: np.ndarray  # for each of the examples' class codes, its position in `target.classes`

    @classmethod
    def read(cls, table: Any, target: Any, task: str, settings: Settings, sample_weight: Any) -> "Training":
        """Check what the user gave, and put it in order."""
        settings, table = settings.checked(task), read_table(table)
        if not table.n_rows:
            raise ValueError("The table has no rows (0 samples); give two or more.")
        target, weights = read_target(target, task, table.n_rows), checked_sample_weight(sample_weight, table.n_rows)
        rows = np.arange(table.n_rows) if weights is None else np.flatnonzero(weights)
        masses = np.ones(len(rows)) if weights is None else weights[rows]
        _check_size(len(rows), table.n_rows, settings, float(masses.sum()))
        if target.classes is not None and np.ptp(target.values[rows]) == 0:
            only = target.spell(target.values[rows[:1]]).tolist()[0]
            raise ValueError(f"The target {target.name!r} has only one class, {only!r}; add rows of another class.")

        some = len(rows) < table.n_rows
        schema = Schema.learn(table, rows if some else None, textbook=settings.metric != "auto")
        matrix = schema.encode(table).matrix
        hashes, targets, classes = fingerprints(matrix)[rows], target.values[rows], np.empty(0, np.int64)
        if target.classes is not None:
            classes = class_order(targets, len(target.classes), hashes, masses)
            targets = np.argsort(classes)[targets]
        rows = rows[np.lexsort((masses, targets, hashes))]
        return cls.in_order(schema, target, weights, settings, rows, classes, matrix[rows])

    @classmethod
    def in_order(
        cls,
        schema: Schema,
        target: Target,
        sample_weight: np.ndarray | None,
        settings: Settings,
        rows: np.ndarray,
        classes: np.ndarray,
        matrix: np.ndarray,
    ) -> "Training":
        """From an order of `rows` and `classes`, and the fields of those rows."""
        weights = np.ones(len(rows)) if sample_weight is None else sample_weight[rows]
        targets, class_weight = target.values[rows], None
        if target.classes is not None:
            targets = np.argsort(classes).astype(np.int32)[targets]
            masses = np.bincount(targets, weights, len(classes))
            class_weight = class_scales(settings.class_weight, target.classes[classes], masses)
            if class_weight is None:
                class_weight = np.ones(len(classes))
            elif not (class_weight * masses).any():
                raise ValueError("class_weight is 0 for every class; give some class a weight above 0.")
        examples = Examples(matrix, schema.n_levels, targets, weights, fingerprints(matrix), class_weight)
        return cls(schema, target, sample_weight, settings, examples, rows, classes)

    def spell(self, values: np.ndarray) -> np.ndarray:
        """The examples' class codes as the user's labels; numbers as they are."""
        return values if self.target.classes is None else self.target.classes[self.class_order[values]]

    def by_label(self, table: np.ndarray) -> np.ndarray:
        """A table with a column for each of the examples' codes, in the order of the sorted labels."""
        return table[:, np.argsort(self.class_order)]


def _check_size(n_weighted: int, n_rows: int, settings: Settings, mass: float) -> None:
    if not n_weighted:
        raise ValueError("sample_weight is zero for every row; give some rows a weight above zero.")
    if n_weighted < 2:
        raise ValueError("The table has only 1 sample to learn from; give two rows or more.")
    if isinstance(k := settings.n_neighbors, int) and k > mass * (1 + 1e-12):
        held = f"has only {n_rows} rows" if mass == n_rows else f"has a total sample_weight of only {mass:g}"
        raise ValueError(f"n_neighbors is {k}, but the table {held}; lower it, or leave it at 'auto'.")
