"""A last row of totals, known by its arithmetic, whatever it is called."""

import numpy as np
import polars as pl
import polars.selectors as cs

FEWEST_TERMS = 10  # a shorter sum may be chance, as in 1, 2, 3, 4, 10
ROUNDING = 1e-3  # a spreadsheet saves the cells as it shows them, but adds them up unrounded


class Sums:
    """The sums of a table's columns of numbers, over the blocks that were added."""

    def __init__(self) -> None:
        self.sums: np.ndarray | float = 0
        self.terms: np.ndarray | int = 0  # how many values are not 0
        self.largest: np.ndarray | float = 0

    def add(self, block: pl.DataFrame) -> None:
        if not (numbers := block.select(cs.numeric().cast(pl.Float64).fill_null(0))).is_empty():
            self.sums += numbers.sum().to_numpy()[0]
            self.terms += (numbers != 0).sum().to_numpy()[0].astype(np.int64)
            self.largest = np.maximum(self.largest, numbers.select(pl.all().abs().max()).to_numpy()[0])

    def are_in(self, row: pl.DataFrame) -> bool:
        """Whether at least half of a row's numbers are these sums. Rates and ids are not added up."""
        values = row.select(cs.numeric().cast(pl.Float64)).to_numpy().ravel()
        telling = ~np.isnan(values) & ((values != 0) | (self.sums != 0))
        equal = telling & np.isclose(values, self.sums, rtol=ROUNDING, atol=0)
        # Where signs differ, a value within the column's range may equal its sum by chance.
        terms = np.sum(self.terms * (equal & (np.abs(values) > self.largest)))
        return bool(terms >= FEWEST_TERMS and 2 * equal.sum() >= telling.sum())
