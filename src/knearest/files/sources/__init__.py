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
from typing import IO

from knearest.files.options import ReadOptions, TableError
from knearest.files.sources.source import Source

# How the files begin that are given by mistake, and would otherwise pass for delimited text.
NOT_TABLES = {
    rb'(?s).{7}\0{"': "is a model file, not a table. Check the order of the arguments.",
    rb'\s*(\[\s*)?{\s*"': "is JSON, which is not read. Save the table as CSV, xlsx or Parquet.",
    rb"(?i)\s*<(!doctype|\?xml|html|table)": "is HTML or XML, which is not read. Save the table as CSV or xlsx.",
}


@contextmanager
def open_source(path: str | Path, options: ReadOptions) -> Iterator[Source]:
    """Opens `path`, where "-" is standard input."""
    piped = str(path) == "-"
    name = "standard input" if piped else str(path)
    if piped and sys.stdin.isatty():
        raise TableError("'-' reads a table from standard input, but nothing is piped in. Name a file instead.")
    with ExitStack() as stack:
        file: IO[bytes] = sys.stdin.buffer if piped else stack.enter_context(Path(path).open("rb"))
        if piped or not file.seekable():
            pipe, file = file, stack.enter_context(tempfile.TemporaryFile())
            shutil.copyfileobj(pipe, file)
        try:
            yield _by_format(file, name, options)
        except (EOFError, gzip.BadGzipFile, zlib.error) as error:
            raise TableError(f"{name} is a damaged gzip file ({error}). Copy or compress it again.") from None


def _by_format(file: IO[bytes], name: str, options: ReadOptions) -> Source:
    """Each reader is imported on use, since their libraries take a fifth of a short run."""
    file.seek(0)
    start = file.read(64)
    file.seek(0)
    if start.startswith(b"PAR1"):
        from knearest.files.sources.parquet import Parquet

        return Parquet(file, name)
    if start.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        from knearest.files.sources.workbook import Workbook

        return Workbook(file, name, options.sheet)
    for pattern, problem in NOT_TABLES.items():
        if re.match(pattern, start.removeprefix(b"\xef\xbb\xbf")):
            raise TableError(f"{name} {problem}")
    from knearest.files.sources.delimited import DelimitedText

    return DelimitedText(file, name, options, gzipped=start.startswith(b"\x1f\x8b"))
