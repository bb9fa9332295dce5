"""A file, or standard input, as blocks of cells. The format is told by the first bytes, not by the name."""

import gzip
import re
import shutil
import sys
import tempfile
import zlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, Any

import polars as pl

from knearest.files.delimited import DelimitedText
from knearest.files.layout import tidy_grid
from knearest.files.names import find_name
from knearest.files.options import ReadOptions, TableError
from knearest.files.text import listing

PARQUET_BLOCK_CELLS = 4_000_000  # trades memory against the cost of opening the file again


def source_name(path: str | Path) -> str:
    return "standard input" if str(path) == "-" else str(path)


class Source:
    """An open file. `blocks` gives grids (see `layout`), or named and typed columns where `typed` is true."""

    def __init__(self, file: IO[bytes], name: str, options: ReadOptions, notes: list[str]) -> None:
        self.name, self.options, self.notes = name, options, notes
        self.file = file
        self.size = file.seek(0, 2)
        file.seek(0)
        magic = file.read(16)
        file.seek(0)
        self.typed = magic.startswith(b"PAR1")
        self.separator: str | None = None
        self.encoding: str | None = None
        if self.typed:
            self.format, self.blocks = "Parquet", self._parquet_blocks()
        elif magic.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
            self.format, self.blocks = "workbook", self._sheet_blocks()
        elif magic[8:10] == b'{"' and b"\0" in magic:
            raise TableError(f"{name} is a model file, not a table. Check the order of the arguments.")
        elif re.match(rb'\s*(\[\s*)?{\s*"', magic):
            raise TableError(f"{name} is JSON, which is not read. Save the table as CSV, xlsx or Parquet.")
        else:
            text = DelimitedText(gzip.GzipFile(fileobj=file) if magic[:2] == b"\x1f\x8b" else file, name, options)
            self.format, self.blocks = "text", text.blocks()
            self._text = text  # it would close the file when collected
            self.separator, self.encoding = text.separator, text.encoding
            if text.encoding == "cp1252" and not options.encoding:
                notes.append("Read as Windows-1252. If letters look wrong, name the encoding with --encoding.")

    @property
    def share_read(self) -> float:
        """How far reading has come, from 0 to 1."""
        return self._share if self.typed else self.file.tell() / max(self.size, 1)

    def _parquet_blocks(self) -> Iterator[pl.DataFrame]:
        try:
            table = pl.scan_parquet(self.file)
            table = table.drop(pl.selectors.matches(r"^__index_level_\d+__$"))  # pandas' unnamed index
            if nested := table.select(pl.selectors.nested() | pl.selectors.binary()).collect_schema().names():
                self.notes.append(f"Skipped {listing(nested)}: lists, structs and bytes are not read.")
            rows = table.select(pl.len()).collect().item()
            step = max(1, PARQUET_BLOCK_CELLS // max(1, len(table.collect_schema())))
            for start in range(0, rows, step):
                self._share = min(1, (start + step) / rows)
                yield table.slice(start, step).drop(nested).collect()
        except (pl.exceptions.PolarsError, pl.exceptions.PanicException) as error:
            raise TableError(f"{self.name} is a damaged Parquet file ({error}). Copy or write it again.") from None

    def _sheet_blocks(self) -> Iterator[pl.DataFrame]:
        # Polars' own reader rounds the numbers in a column that also holds text (a header) to nine decimals.
        from python_calamine import CalamineError, CalamineWorkbook, SheetVisibleEnum

        try:
            workbook = CalamineWorkbook.from_filelike(self.file)
            sheets = workbook.sheets_metadata
            names = [sheet.name for sheet in sheets if sheet.visible == SheetVisibleEnum.Visible]
            if self.options.sheet:
                names = [find_name(self.options.sheet, workbook.sheet_names, self.name, "sheet")]
            filled = [it for name in names if (it := workbook.get_sheet_by_name(name, load_merged_cells=False)).height]
        except CalamineError as error:
            raise TableError(f"{self.name} cannot be read as a workbook ({error}). Save it again as xlsx.") from None
        if not filled:
            return
        # A cover sheet is one column of text.
        sheet = next((sheet for sheet in filled if sheet.width > 1), filled[0])
        if others := [other.name for other in filled if other is not sheet]:
            self.notes.append(f"Read the sheet {sheet.name!r}, not {listing(others)}. --sheet chooses another.")
        columns = zip(*sheet.to_python(skip_empty_area=False), strict=True)
        cells = pl.DataFrame({str(place): list(map(_cell_text, column)) for place, column in enumerate(columns)})
        yield tidy_grid(cells, first_line=1, widths=pl.repeat(cells.width, cells.height, eager=True))


def _cell_text(value: Any) -> str:
    if isinstance(value, bool):
        return str(value).upper()
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


@contextmanager
def open_source(path: str | Path, options: ReadOptions, notes: list[str]) -> Iterator[Source]:
    """Opens `path`, where "-" is standard input. Remarks on how it was read are added to `notes`."""
    name = source_name(path)
    with ExitStack() as stack:
        if str(path) == "-" and sys.stdin.isatty():
            raise TableError("'-' reads a table from standard input, but nothing is piped in. Name a file instead.")
        file: IO[bytes] = sys.stdin.buffer if str(path) == "-" else stack.enter_context(Path(path).open("rb"))
        if str(path) == "-" or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        try:
            yield Source(file, name, options, notes)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TableError(f"{name} is a damaged gzip file ({error}). Copy or compress it again.") from None
