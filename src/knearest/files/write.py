"""Writing results so that a failed run leaves nothing behind, and a spreadsheet runs none of the text."""

import os
import shutil
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

import polars as pl

from knearest.files.options import TableError
from knearest.files.text import printable

# What a spreadsheet would run, unless it is a number or a bare sign.
FORMULA, HARMLESS = r"^\s*[=+\-@]|^[\t\r]", r"^[-+]+$|^[-+]\p{Sc}?[\d.,]+([eE][-+]?\d+)?%?$"


def check_output(path: Path | None, inputs: Iterable[str | Path | None]) -> None:
    """Refuses, before any work is done, an output that cannot be written or that is one of the inputs."""
    if path is None or str(path) == "-":
        return
    if path.is_dir():
        raise TableError(f"{path} is a folder. Name a file in it.")
    if not path.parent.is_dir():
        raise TableError(f"Cannot write {path}: there is no folder {path.parent}. Create it first.")
    for source in inputs:
        if source is None or not path.is_file():
            continue
        try:
            same = os.path.samestat(path.stat(), os.fstat(0) if str(source) == "-" else Path(source).stat())
        except OSError:  # an input that is not there is reported by its reader
            continue
        if same:
            raise TableError(f"{path} is also an input, and would be overwritten. Choose another name for the output.")


@contextmanager
def draft_of(path: Path | None) -> Iterator[Path]:
    """A scratch file that becomes `path` (None or "-": standard output) only if the block succeeds."""
    place = None if path is None or str(path) == "-" else path
    is_file = place is not None and (place.is_file() or not place.exists())
    final = place.resolve() if place and is_file else None
    with tempfile.TemporaryDirectory(prefix=".knearest-", dir=final.parent if final else None) as folder:
        draft = Path(folder, "draft")
        yield draft
        if final:
            if final.exists():
                shutil.copymode(final, draft)
            draft.replace(final)
        elif place:  # a device or a pipe, which must not be replaced
            with draft.open("rb") as source, place.open("wb") as device:
                shutil.copyfileobj(source, device)
        elif sys.stdout.isatty():
            with draft.open(encoding="utf-8") as lines:
                sys.stdout.writelines(map(printable, lines))
        else:
            with draft.open("rb") as source:
                shutil.copyfileobj(source, sys.stdout.buffer)
            sys.stdout.buffer.flush()


def write_table(blocks: Iterable[pl.DataFrame], path: Path | None, *, as_json: bool = False) -> int:
    """Writes blocks of rows, one in memory at a time, and returns the number of rows.

    The suffix chooses Parquet, JSON (a list of objects) or TSV; anything else, and standard output, is CSV.
    """
    suffix = ".json" if as_json else path.suffix.lower() if path else ""
    if suffix in (".xlsx", ".xls", ".ods", ".gz", ".zip"):
        raise TableError(f"Cannot write {suffix} files. Name the output .csv, which spreadsheets open, or .parquet.")
    rows = 0
    with draft_of(path) as draft, draft.open("wb") as file:
        parts: list[Path] = []
        for block in blocks:
            if suffix in (".parquet", ".pq"):
                parts.append(draft.with_name(str(len(parts))))
                with _as_os_error(path):
                    block.write_parquet(parts[-1], compression="lz4")
            elif suffix == ".json":
                file.write((b",\n" if rows else b"[\n") + block.write_ndjson().rstrip().replace("\n", ",\n").encode())
            else:
                separator = "\t" if suffix == ".tsv" else ","
                if not rows:
                    _inert(pl.DataFrame([block.columns], orient="row")).write_csv(
                        file, include_header=False, separator=separator
                    )
                _inert(block).write_csv(file, include_header=False, separator=separator)
            rows += block.height
        if parts:
            with _as_os_error(path):
                pl.scan_parquet(parts, glob=False).sink_parquet(file)
        elif suffix == ".json":
            file.write(b"\n]\n")
    return rows


@contextmanager
def _as_os_error(path: Path | None) -> Iterator[None]:
    """Polars' Parquet writer reports a full disk as a failed computation."""
    try:
        yield
    except pl.exceptions.ComputeError as error:
        raise OSError(f"Could not write {path}: {error}") from None


def _inert(block: pl.DataFrame) -> pl.DataFrame:
    """Text that a spreadsheet would run as a formula gets the apostrophe that marks it as text."""
    columns = []
    for column in block:
        if column.dtype in (pl.String, pl.Categorical, pl.Enum):
            text = column.cast(pl.String)
            formula = (text.str.contains(FORMULA) & ~text.str.contains(HARMLESS)).fill_null(False)
            column = ("'" + text).zip_with(formula, text).alias(column.name) if formula.any() else text
        columns.append(column)
    return pl.DataFrame(columns)
