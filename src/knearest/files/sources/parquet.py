"""Parquet, in blocks of rows. PyArrow reads it, since a damaged file can make Polars panic or abort."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from typing import IO

import polars as pl
import polars.selectors as cs
import pyarrow as pa
import pyarrow.parquet as pq

from knearest.files.grid import trimmed
from knearest.files.names import literal_name
from knearest.files.options import TableError
from knearest.files.sources.source import Source
from knearest.files.text import listing

BLOCK_CELLS = 4_000_000  # trades memory against the fixed cost of each column in each block
PANDAS_INDEX = re.compile(r"__index_level_\d+__")


class Parquet(Source):
    description, typed = "Parquet", True

    def __init__(self, file: IO[bytes], name: str) -> None:
        super().__init__(name)
        self.levels: dict[str, list[str]] = {}  # of each ordered column, so far
        with self._reading():
            # Unless it is given a buffer, PyArrow holds whole row groups.
            self.file = pq.ParquetFile(file, buffer_size=1 << 16, pre_buffer=False, page_checksum_verification=True)
            self.height, empty = (
                self.file.metadata.num_rows,
                self._as_frame(pa.Table.from_batches([], self.file.schema_arrow)),
            )
        if unread := empty.select(cs.nested() | cs.binary()).columns:
            self.notes.append(f"Skipped {listing(unread)}: lists, structs and bytes are not read.")
        self.names = [name for name in empty.columns if name not in unread and not PANDAS_INDEX.fullmatch(name)]
        if not self.names:
            raise TableError(f"{name} has no column of numbers, dates or text. Lists, structs and bytes are not read.")

    def blocks(self) -> Iterator[pl.DataFrame]:
        rows = 0
        with self._reading():
            for batch in self.file.iter_batches(max(1, BLOCK_CELLS // len(self.names))):
                rows += batch.num_rows
                self.share_read = rows / max(rows, self.height, 1)
                if batch.num_rows:
                    yield self._as_frame(batch).select(self.names).with_columns(trimmed(cs.string().as_expr()))

    @contextmanager
    def _reading(self) -> Iterator[None]:
        try:
            yield
        except (pa.ArrowException, OSError, ValueError, pl.exceptions.PolarsError) as error:
            if isinstance(error, OSError) and error.errno:  # the disk's fault, not the file's
                raise
            raise TableError(f"{self.name} is a damaged Parquet file. Copy or write it again.") from error

    def _as_frame(self, rows: pa.Table | pa.RecordBatch) -> pl.DataFrame:
        """Polars trusts what it is handed, so the values are checked, and other programs' metadata is left behind."""
        rows.validate(full=True)
        frame = pl.DataFrame(pa.Table.from_arrays(rows.columns, list(map(literal_name, rows.schema.names))))
        for name, column in zip(frame.columns, rows.columns, strict=True):
            if isinstance(column, pa.DictionaryArray) and column.type.ordered and frame.schema[name] == pl.Categorical:
                self.levels[name] = list(dict.fromkeys(self.levels.get(name, []) + column.dictionary.to_pylist()))
        return frame.cast({name: pl.Enum(levels) for name, levels in self.levels.items()})
