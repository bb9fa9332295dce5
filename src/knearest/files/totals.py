"""A last row of totals, known by its arithmetic, whatever it is called."""

from collections.abc import Iterator

import numpy as np
import polars as pl

FEWEST_TERMS = 10  # a shorter sum may be chance, as in 1, 2, 3, 4, 10
ROUNDING = 1e-3  # a spreadsheet saves the cells as it shows them, but adds them up unrounded


class Sums:
    """The sums of a table's columns of numbers, over the blocks that were added."""

    def __init__(self) -> None:
        self.sums = self.largest = np.zeros(1)
        self.terms = np.zeros(1)  # how many values are not 0

    @np.errstate(over="ignore", invalid="ignore")
    def add(self, block: pl.DataFrame) -> None:
        columns = (np.where(np.isnan(values), 0, values) for values in _numbers(block))
        facts = [(values.sum(), np.count_nonzero(values), np.abs(values).max(initial=0)) for values in columns]
        sums, terms, largest = np.reshape(facts, (-1, 3)).T
        self.sums, self.terms, self.largest = self.sums + sums, self.terms + terms, np.maximum(self.largest, largest)

    def are_in(self, row: pl.DataFrame) -> bool:
        """Whether at least half of a row's numbers are these sums. Rates and ids are not added up."""
        values = np.array([value for (value,) in _numbers(row)])
        telling = ~np.isnan(values) & ((values != 0) | (self.sums != 0))
        equal = telling & np.isclose(values, self.sums, rtol=ROUNDING, atol=0)
        # Where signs differ, a value within the column's range may equal its sum by chance.
        terms = np.sum(self.terms * (equal & (np.abs(values) > self.largest)))
        return bool(terms >= FEWEST_TERMS and 2 * equal.sum() >= telling.sum())


def _numbers(block: pl.DataFrame) -> Iterator[np.ndarray]:
    """Each column of numbers, with NaN for its gaps."""
    return (column.to_numpy().astype(float, copy=False) for column in block if column.dtype.is_numeric())
