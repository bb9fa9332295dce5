"""Which of a grid's columns belong to the table, and a distinct name for each."""

import re
import unicodedata
from collections.abc import Collection
from itertools import count

import polars as pl

from knearest.files.frames import columns_with
from knearest.files.grid import CELLS, Row
from knearest.files.names import literal_name


def name_columns(
    data: pl.DataFrame, header: Row | None, data_width: int, notes: list[str]
) -> tuple[dict[str, str], list[str]]:
    """The names of the columns of the grid `data`, and its column of row numbers if it has one."""
    filled = set(map(int, columns_with(data, data.select(CELLS).columns, "[^,;]")))
    given = {place: _tidy(cell) for place, cell in header.cells.items()} if header else {}
    width = header.width if header else data_width
    if given and data_width == width + 1 and width in filled and data["0"].is_unique().all():
        # R writes no cell at all above its row names.
        given, width = {place + 1: name for place, name in given.items()}, width + 1
    if 0 in given:
        given[0] = re.sub(r"^# +(?=\w)|^Unnamed: 0$", "", given[0])
    used = sorted(place for place in filled.union(given) if place < width)
    names: dict[str, str] = {}
    taken: set[str] = set()
    index = []
    for place in range(used[0], used[-1] + 1) if used else ():
        name = given.get(place)
        if given and not name and place == used[0] and _numbers_rows(data[str(place)]):
            index.append(str(place))
            notes.append("Skipped the first column, which has no name and numbers the rows.")
        elif name or place in filled or not given:
            name = name or f"column_{place - used[0] + 1}"
            names[str(place)] = _another(name, {*taken, *given.values()}, notes) if name in taken else name
            taken.add(names[str(place)])
    return names, index


def _tidy(cell: str) -> str:
    return literal_name(" ".join(unicodedata.normalize("NFC", cell).split()))


def _another(name: str, taken: Collection[str], notes: list[str]) -> str:
    other = next(other for number in count(2) if (other := f"{name}_{number}") not in taken)
    notes.append(f"Two columns are named {name!r}; the later one is now {other!r}.")
    return other


def _numbers_rows(cells: pl.Series) -> bool:
    numbers = cells.drop_nulls().cast(pl.Int64, strict=False)
    # A footer may stand in this column too.
    return numbers.null_count() * 4 <= len(numbers) and numbers.drop_nulls().is_unique().all()
