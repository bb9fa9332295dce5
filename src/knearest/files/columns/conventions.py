"""The decimal mark and the order of dates, which a cell such as 1,234 or 01/02/2024 cannot tell by itself."""

from collections.abc import Collection
from typing import TypeVar

from knearest.files.columns.dates import Dates
from knearest.files.columns.numbers import Numbers
from knearest.files.options import Mark, Order, ReadOptions
from knearest.files.template import Style

Choice = TypeVar("Choice")


class Conventions:
    """Those of one file. Each is the user's, the column's, the other columns', or else the training file's.

    What one block settles is written to `style`, and holds for the rest.
    """

    def __init__(self, style: Style, options: ReadOptions, trained: Style) -> None:
        self.style, self.options, self.trained = style, options, trained
        self.file_marks: set[Mark] = set()
        self.file_orders: set[Order] = set()

    def may_have_point(self, name: str) -> bool:
        return "comma" not in (self.style.marks.get(name), self.style.separator and self.options.decimal)

    def saw_point(self, name: str) -> None:
        self.style.marks[name] = "point"
        self.file_marks.add("point")

    def saw(self, reading: Numbers | Dates) -> None:
        if isinstance(reading, Numbers) and len(reading.marks) == 1:
            self.file_marks.update(reading.marks)
        elif isinstance(reading, Dates) and len(reading.orders) == 1:
            self.file_orders.update(reading.orders)

    def mark(self, numbers: Numbers) -> Mark | None:
        """None if nothing tells."""
        if not numbers.marks:
            return "point"
        name, separator, own = numbers.cells.name, self.style.separator, _only(numbers.marks)
        # A workbook's true numbers reach this code with a point, whatever the mark in its cells of text.
        mark = (self.options.decimal if separator or not own else None) or self.style.marks.get(name) or own
        if separator:
            mark = mark or _only(self.file_marks)
            mark = mark or (self.trained.marks.get(name) if separator == self.trained.separator else None)
        if not mark and separator != ",":
            commas = numbers.cells.str.contains(",", literal=True).any()
            if commas or separator == ";" or "comma" in self.file_marks:
                return None
        self.style.marks[name] = mark or "point"
        return self.style.marks[name]

    def order(self, dates: Dates) -> Order | None:
        """None if nothing tells."""
        if not dates.orders:
            return "day-first"
        name = dates.cells.name
        order = self.options.dates or self.style.orders.get(name) or _only(dates.orders) or _only(self.file_orders)
        if order := order or self.trained.orders.get(name):
            self.style.orders[name] = order
        return order


def _only(choices: Collection[Choice]) -> Choice | None:
    return next(iter(choices)) if len(choices) == 1 else None
