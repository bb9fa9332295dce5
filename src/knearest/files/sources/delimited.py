"""CSV and its relatives as blocks of cells: chardet names the encoding, CleverCSV the dialect, and Polars parses."""

import gzip
import io
import os
import re
from collections.abc import Iterator
from typing import IO, Any

import chardet
import clevercsv
import polars as pl
from clevercsv.dialect import SimpleDialect

from knearest.files.grid import grid_of
from knearest.files.options import ReadOptions, TableError
from knearest.files.sources.source import Source

# Among more single-byte encodings, a table with a few accents is more often misread than not.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
SEPARATORS = (",", ";", "\t", "|")
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
ENCODING_SAMPLE = 64 << 20
DIALECT_SAMPLE_LINES, DIALECT_SAMPLE = 60, 20_000
BLOCK = 8 << 20  # characters; trades memory against the fixed cost of each column in each block


class DelimitedText(Source):
    def __init__(self, file: IO[bytes], name: str, options: ReadOptions, gzipped: bool) -> None:
        super().__init__(name)
        self.file, self.size = file, os.fstat(file.fileno()).st_size
        self.text = self._decoded(gzip.GzipFile(fileobj=file) if gzipped else file, options.encoding)
        self.first = self._read(BLOCK).removeprefix("\ufeff")
        self.separator: str
        self.separator, self.quote, self.escaped = self._dialect(options.separator)
        self.description = f"{self.text.encoding} text, separated by {self.separator!r}"

    def _decoded(self, file: Any, given: str | None) -> io.TextIOWrapper:
        sample = file.read(ENCODING_SAMPLE)
        file.seek(0)
        found = chardet.detect(sample, max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS, compat_names=False)
        if not (given or found["encoding"]) and found["mime_type"] != "application/octet-stream":
            raise TableError(
                f"{self.name} is no table: it holds {found['mime_type']}. Unpack it if it is an archive, "
                "or save the table as CSV, xlsx or Parquet."
            )
        encoding = given or (found["encoding"] or "utf-8").replace("ascii", "utf-8")
        if encoding == "cp1252" and not given:
            self.notes.append("Read as Windows-1252. If letters look wrong, name the encoding with --encoding.")
        try:
            return io.TextIOWrapper(file, encoding)
        except LookupError:
            raise TableError(f"{encoding!r} is no encoding. Try utf-8, utf-16, cp1250 or cp1252.") from None

    def _dialect(self, separator: str | None) -> tuple[str, str, bool]:
        """The separator, the quote, and whether a backslash escapes it."""
        given = SEPARATOR_NAMES.get(separator or "", separator)
        if given and (len(given) != 1 or not given.isascii()):
            raise TableError(f"--separator takes one character, 'tab' or 'space', not {given!r}.")
        start = self.first[: DIALECT_SAMPLE + self.first.find("\n") * 3]  # a wide table needs a few whole lines
        lines = [line for line in start.split("\n")[:-1] or [start] if line.strip() and not line.startswith("# ")]
        sample = "\n".join(lines[:DIALECT_SAMPLE_LINES]) + "\n"
        # Spaces separate cells only between numbers: one column of text has them too.
        spaced = re.search(r"\n.*\d +[-.\d]", sample) and not any(mark in sample for mark in SEPARATORS)
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=[given] if given else [" "] if spaced else SEPARATORS)
        if not dialect and not given:
            raise TableError(f"Cannot tell what separates the cells of {self.name}. Say so, as in --separator ';'.")
        dialect = dialect or SimpleDialect("", '"', "")
        return given or dialect.delimiter or ",", "'" if dialect.quotechar == "'" else '"', dialect.escapechar == "\\"

    def blocks(self) -> Iterator[pl.DataFrame]:
        """Grids of about BLOCK characters, each of whole rows."""
        text, line = self.first, 1
        while text:
            # Where no cell starts with a quote, a quote is a letter like any other, as in 5'10".
            opening = f"(?m)(?:^|{re.escape(self.separator)}) *{self.quote}"
            quoted = self.quote in text and pl.Series([text]).str.contains(opening).item()
            if quoted:
                text = self._close_quotes(text)
            grid = self._parse(text.removesuffix("\n"), quoted, line)
            self.share_read = self.file.tell() / max(self.size, 1)
            yield grid
            text, line = self._read(BLOCK), line + grid.height

    def _read(self, size: int) -> str:
        """At least `size` characters, up to the end of a line."""
        try:
            return (self.text.read(size) + self.text.readline()).replace("\0", "")
        except UnicodeError:
            raise TableError(
                f"{self.name} is neither {self.text.encoding} text, a workbook nor Parquet. Save the table as one of "
                "these, or if it is text, name its encoding, as in --encoding cp1250 or --encoding shift_jis."
            ) from None

    def _close_quotes(self, text: str) -> str:
        """Reads on to the end of a cell that spans lines, and spells quotes as Polars expects."""
        parts, quotes, size = [], 0, 0
        while text:
            parts.append(text.replace("\\" + self.quote, self.quote * 2) if self.escaped else text)
            quotes, size = quotes + parts[-1].count(self.quote), size + len(text)
            text = self._read(0) if quotes % 2 and size < 3 * BLOCK else ""
        text, separator, quote = "".join(parts), re.escape(self.separator), self.quote
        if self.separator + " " in text:  # an opening quote must touch the separator
            text = re.sub(f"{separator} +{quote}(?!{quote}[^{separator}\n])", self.separator + quote, text)
        return text

    def _parse(self, text: str, quoted: bool, first_line: int) -> pl.DataFrame:
        whole = pl.Series([text])
        if self.separator == " ":
            whole = whole.str.replace_all("(?m)^ +| +$|( ) +", "$1")
            text = whole.item()
        # Polars pads short rows, and takes no row wider than the first, so each row's cells are counted beforehand.
        bare = whole.str.replace_all(f"{self.quote}[^{self.quote}]*{self.quote}", "") if quoted else whole
        widths = bare.str.split("\n").item().str.count_matches(self.separator, literal=True) + 1
        try:
            cells = pl.read_csv(
                (text + "\n").encode(),
                has_header=False,
                separator=self.separator,
                quote_char=self.quote if quoted else None,
                schema={str(place): pl.String for place in range(widths.max())},
                missing_columns="insert",
            )
        except pl.exceptions.PolarsError:
            cells = None
        if cells is None or cells.height != len(widths):
            raise self._quote_error(text, first_line)
        return grid_of(cells, first_line, widths)

    def _quote_error(self, text: str, first_line: int) -> TableError:
        separator, quote = re.escape(self.separator), self.quote
        cell = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*+{quote}|[^{quote}{separator}\n]*+)"
        sound = re.match(f"(?:{cell}(?:{separator}{cell})*+\n)*+", text)
        line = first_line + text.count("\n", 0, sound.end() if sound else 0)
        return TableError(
            f"{self.name}, line {line}: a quote ({quote}) is not closed, or stands inside a cell. "
            "Put quotes around the whole cell, and double those within it."
        )
