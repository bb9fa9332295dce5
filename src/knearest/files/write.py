"""Writing a table, one block in memory at a time, so that a spreadsheet runs none of its text."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import chain
from pathlib import Path

import polars as pl
import polars.selectors as cs

from knearest.files.columns.numbers import plain_numbers
from knearest.files.drafts import draft_of
from knearest.files.options import TableError

# What a spreadsheet would run, unless it is a number or a bare sign.
FORMULA, HARMLESS = r"^\s*[=+\-@]|^[\t\r]", r"^[-+]+$|^[-+]\p{Sc}?[\d.,]+([eE][-+]?\d+)?%?$"
WORKBOOK_OPTIONS = {
    "constant_memory": True,
    "default_date_format": "yyyy-mm-dd hh:mm:ss",
    "nan_inf_to_errors": True,
    "remove_timezone": True,
}
NOT_WRITTEN = (".xls", ".ods", ".gz", ".zip", ".knn", ".html")  # CSV under such a name would mislead


def write_table(blocks: Iterable[pl.DataFrame], path: Path | None, *, as_json: bool = False) -> int:
    """Writes blocks of rows, and returns the number of rows.

    The suffix chooses xlsx, Parquet, JSON (a list of objects) or TSV. Anything else, and standard output, is CSV.
    """
    suffix = ".json" if as_json else path.suffix.lower() if path else ""
    if suffix in NOT_WRITTEN:
        raise TableError(f"Cannot write a table as {suffix}. Name the output .csv, .tsv, .xlsx, .parquet or .json.")
    heights = []

    def counting() -> Iterator[pl.DataFrame]:
        for block in blocks:
            heights.append(block.height)
            yield block

    with draft_of(path) as draft:
        WRITERS.get(suffix, _write_text)(counting(), draft)
    return sum(heights)


def _write_text(blocks: Iterator[pl.DataFrame], path: Path, separator: str = ",") -> None:
    with path.open("wb") as file:
        write = partial(pl.DataFrame.write_csv, file=file, include_header=False, separator=separator)
        for number, block in enumerate(blocks):
            if not number:
                write(_inert(pl.DataFrame([block.columns], orient="row")))
            write(_inert(block).with_columns(cs.duration().dt.to_string()))


def _inert(block: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    text = (cs.string(include_categorical=True) | cs.enum()).cast(pl.String)
    is_formula = text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)
    return block.with_columns(pl.when(is_formula).then("'" + text).otherwise(text).name.keep())


def _write_json(blocks: Iterator[pl.DataFrame], path: Path) -> None:
    with path.open("w", encoding="utf-8", newline="") as file:
        file.write("[")
        for number, block in enumerate(blocks):
            file.write((",\n" if number else "\n") + block.write_ndjson().rstrip().replace("\n", ",\n"))
        file.write("\n]\n")


def _write_parquet(blocks: Iterator[pl.DataFrame], path: Path) -> None:
    from pyarrow.parquet import ParquetWriter

    first = next(blocks)
    with ParquetWriter(path, first[:0].to_arrow().schema, write_page_checksum=True) as writer:
        for block in chain([first], blocks):
            writer.write_table(block.to_arrow())


def _write_workbook(blocks: Iterator[pl.DataFrame], path: Path) -> None:
    import xlsxwriter

    # Cells are kept as they were written, but a spreadsheet's user expects to calculate with those that are numbers.
    tables = (block.with_columns(plain_numbers(block.select(cs.string()))[0]) for block in blocks)
    first = next(tables)
    rows = chain([first.columns], (row for table in chain([first], tables) for row in table.iter_rows()))
    try:
        with xlsxwriter.Workbook(path, {**WORKBOOK_OPTIONS, "tmpdir": path.parent}) as workbook:
            sheet = workbook.add_worksheet()
            sheet.add_write_handler(str, type(sheet).write_string)  # never a formula or a link
            sheet.freeze_panes(1, 0)
            sheet.set_column(0, first.width - 1, 20)  # wide enough for a date with its time
            for line, row in enumerate(rows):
                if sheet.write_row(line, 0, row):
                    raise TableError(
                        "A sheet holds at most 1,048,576 rows, 16,384 columns, and 32,767 characters in a cell. "
                        "Name the output .csv or .parquet."
                    )
    except xlsxwriter.exceptions.FileCreateError as error:
        raise OSError(f"Could not write the workbook: {error}") from None


WRITERS: dict[str, Callable[[Iterator[pl.DataFrame], Path], None]] = {
    ".tsv": partial(_write_text, separator="\t"),
    ".json": _write_json,
    ".parquet": _write_parquet,
    ".pq": _write_parquet,
    ".xlsx": _write_workbook,
}
