"""What a table's rows of data look like, so that other rows can be told from them."""

import re
from collections import Counter

from knearest.files.gaps import AMONG_VALUES
from knearest.files.grid import Row

VALUE = re.compile(r"\W*\d(?:[\d\W]|(?<=[\d.])[eET](?=[-+\d])|Z$|[AP]M$)*")  # a number, a date or a time
GAP = re.compile(AMONG_VALUES)


def is_word(cell: str) -> bool:
    return not VALUE.fullmatch(cell) and not GAP.match(cell)


class Body:
    """Judged from a sample of rows, which may include a few that are not data."""

    def __init__(self, rows: list[Row]) -> None:
        rows = [row for row in rows if not row.is_comment] or rows
        self.filled = sorted(len(row.cells) for row in rows)[len(rows) * 3 // 4]  # the cells in a well-filled row
        wide = [row for row in rows if self.is_wide(row)]
        self.width = Counter(row.width for row in reversed(wide)).most_common(1)[0][0]
        self.counts: dict[int, Counter[str]] = {}  # how often each cell stands at each place
        for row in wide:
            for place, cell in row.cells.items():
                self.counts.setdefault(place, Counter())[cell] += 1
        self.valued = {place for place, counts in self.counts.items() if _holds_values(counts)}

    def is_wide(self, row: Row) -> bool:
        return len(row.cells) >= min(self.filled, max(2, self.filled / 2))

    def values(self, row: Row) -> dict[int, str]:
        """The numbers and dates that stand where data has them."""
        return {place: cell for place, cell in row.cells.items() if place in self.valued and VALUE.fullmatch(cell)}

    def words(self, row: Row) -> int:
        """How many cells hold a word where data has a number or a date."""
        return sum(place in self.valued and is_word(cell) for place, cell in row.cells.items())

    def texts(self, row: Row) -> dict[int, str]:
        """The cells that stand where data has text."""
        return {place: cell for place, cell in row.cells.items() if place not in self.valued}

    def recurring(self, row: Row) -> int:
        """How many text cells are found again in their column, as categories are and names are not."""
        return sum(self.counts.get(place, Counter())[cell] > 1 for place, cell in self.texts(row).items())


def _holds_values(counts: Counter[str]) -> bool:
    """Whether a column is one of numbers or dates. One word is allowed for its header."""
    values = sum(count for cell, count in counts.items() if VALUE.fullmatch(cell))
    words = sum(count for cell, count in counts.items() if is_word(cell))
    return values > 0 and values >= words - 1
