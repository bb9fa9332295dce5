"""One sheet of a workbook, as a grid.

Polars' own reader would round the numbers in a column that also holds text, such as a header, to nine decimals.
"""

from collections.abc import Iterator
from contextlib import suppress
from typing import IO, Any

import polars as pl
import python_calamine as calamine

from knearest.files.grid import grid_of
from knearest.files.names import find_name
from knearest.files.options import TableError
from knearest.files.sources.source import Source
from knearest.files.text import listing


class Workbook(Source):
    def __init__(self, file: IO[bytes], name: str, sheet: str | None) -> None:
        super().__init__(name, share_read=1)
        try:
            self.sheet = self._choose(calamine.CalamineWorkbook.from_filelike(file), sheet)
        except calamine.CalamineError as error:
            raise TableError(
                f"{name} cannot be read as a workbook ({error}). Save it again as xlsx, or unpack it if it is a zip "
                "archive."
            ) from None
        self.description = f"workbook, sheet {self.sheet.name!r}"

    def _choose(self, workbook: calamine.CalamineWorkbook, wanted: str | None) -> calamine.CalamineSheet:
        names = [it.name for it in workbook.sheets_metadata if it.visible == calamine.SheetVisibleEnum.Visible]
        if wanted:
            names = [find_name(wanted, workbook.sheet_names, self.name, "sheet")]
        filled = [sheet for name in names if (sheet := _load(workbook, name)).height]
        if not filled:
            raise TableError(f"The sheet {names[0]!r} of {self.name} is empty." if wanted else f"{self.name} is empty.")
        chosen = next((sheet for sheet in filled if sheet.width > 1), filled[0])  # a cover sheet is one column of text
        if others := [sheet.name for sheet in filled if sheet is not chosen]:
            self.notes.append(f"Read the sheet {chosen.name!r}, not {listing(others)}. --sheet chooses another.")
        return chosen

    def blocks(self) -> Iterator[pl.DataFrame]:
        rows = self.sheet.to_python(skip_empty_area=False)
        with suppress(calamine.MergedCellsNotSupported, calamine.MergedCellsNotLoaded):
            _fill_down(rows, self.sheet.merged_cell_ranges)
        columns = zip(*rows, strict=True)
        cells = pl.DataFrame({str(place): list(map(_as_text, column)) for place, column in enumerate(columns)})
        yield grid_of(cells, first_line=1, widths=pl.repeat(cells.width, cells.height, eager=True))


def _load(workbook: calamine.CalamineWorkbook, name: str) -> calamine.CalamineSheet:
    try:
        return workbook.get_sheet_by_name(name, load_merged_cells=True)
    except calamine.MergedCellsNotSupported:  # in OpenDocument files
        return workbook.get_sheet_by_name(name, load_merged_cells=False)


def _fill_down(rows: list[list[Any]], merged: list[tuple[tuple[int, int], tuple[int, int]]]) -> None:
    """A cell that is merged over several rows is seen in each, but stored only in the first."""
    for (top, left), (bottom, _) in merged:
        if left < len(rows[0]):
            for row in rows[top + 1 : bottom + 1]:
                row[left] = rows[top][left]


def _as_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)
