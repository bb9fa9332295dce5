"""CSV and its relatives as blocks of cells: chardet names the encoding, CleverCSV the dialect, and Polars parses."""

import io
import re
from collections.abc import Iterator
from typing import Any

import chardet
import clevercsv
import polars as pl

from knearest.files.layout import tidy_grid
from knearest.files.options import ReadOptions, TableError

# Among more single-byte encodings, a table with a few accents is more often misread than not.
ENCODINGS = ("ascii", "utf-8", "utf-8-sig", "utf-16", "cp1252")
SEPARATORS = (",", ";", "\t", "|")
SEPARATOR_NAMES = {"comma": ",", "semicolon": ";", "tab": "\t", "\\t": "\t", "space": " "}
ENCODING_SAMPLE = 64 << 20
DIALECT_SAMPLE_LINES, DIALECT_SAMPLE = 60, 20_000
BLOCK = 8 << 20  # characters; trades memory against the fixed cost of each column in each block


class DelimitedText:
    """A seekable stream of bytes that holds a table as text."""

    def __init__(self, file: Any, name: str, options: ReadOptions) -> None:
        self.name = name
        found = chardet.detect(
            file.read(ENCODING_SAMPLE), max_bytes=ENCODING_SAMPLE, include_encodings=ENCODINGS, compat_names=False
        )
        self.encoding = options.encoding or (found["encoding"] or "utf-8").replace("ascii", "utf-8")
        file.seek(0)
        try:
            self.text = io.TextIOWrapper(file, self.encoding)
        except LookupError:
            raise TableError(f"{self.encoding!r} is no encoding. Try utf-8, utf-16, cp1250 or cp1252.") from None
        self.first = self._read(BLOCK).removeprefix("\ufeff")
        start = self.first[: DIALECT_SAMPLE + self.first.find("\n") * 3]
        lines = [line for line in start.split("\n")[:-1] or [start] if line.strip() and not line.startswith("# ")]
        sample = "\n".join(lines[:DIALECT_SAMPLE_LINES]) + "\n"
        given = SEPARATOR_NAMES.get(options.separator or "", options.separator)
        if given and (len(given) != 1 or not given.isascii()):
            raise TableError(f"--separator takes one character, 'tab' or 'space', not {given!r}.")
        spaced = bool(re.search(r"\n.*\d +[-.\d]", sample)) and not any(mark in sample for mark in SEPARATORS)
        dialect = clevercsv.Sniffer().sniff(sample, delimiters=[given] if given else [" "] if spaced else SEPARATORS)
        if not given and dialect is None:
            raise TableError(f"Cannot tell what separates the cells of {name}. Say so, as in --separator ';'.")
        self.separator: str = given or (dialect and dialect.delimiter) or ","
        self.quote = "'" if dialect and dialect.quotechar == "'" else '"'
        self.escaped = bool(dialect and dialect.escapechar == "\\")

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
            yield grid
            text, line = self._read(BLOCK), line + grid.height

    def _read(self, size: int) -> str:
        """At least `size` characters, up to the end of a line."""
        try:
            return (self.text.read(size) + self.text.readline()).replace("\0", "")
        except UnicodeError:
            raise TableError(
                f"{self.name} is not {self.encoding} text. If it is a table, name its encoding "
                "(as in --encoding cp1252 or --encoding shift_jis), or save it as CSV UTF-8, xlsx or Parquet."
            ) from None

    def _close_quotes(self, text: str) -> str:
        """Reads on to the end of a cell that spans lines, and spells quotes as Polars expects."""
        parts, quotes, size = [], 0, 0
        while text:
            parts.append(text.replace("\\" + self.quote, self.quote * 2) if self.escaped else text)
            quotes, size = quotes + parts[-1].count(self.quote), size + len(text)
            text = self._read(0) if quotes % 2 and size < 3 * BLOCK else ""
        text, separator, quote = "".join(parts), re.escape(self.separator), self.quote
        if self.separator + " " in text:
            text = re.sub(f"{separator} +{quote}(?!{quote}[^{separator}\n])", self.separator + quote, text)
        return text

    def _parse(self, text: str, quoted: bool, first_line: int) -> pl.DataFrame:
        whole = pl.Series([text])
        if self.separator == " ":
            whole = whole.str.replace_all("(?m)^ +| +$|( ) +", "$1")
            text = whole.item()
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
        return tidy_grid(cells, first_line, widths)

    def _quote_error(self, text: str, first_line: int) -> TableError:
        separator, quote = re.escape(self.separator), self.quote
        cell = f"(?:{quote}(?:[^{quote}]|{quote}{quote})*+{quote}|[^{quote}{separator}\n]*+)"
        sound = re.match(f"(?:{cell}(?:{separator}{cell})*+\n)*+", text)
        line = first_line + text.count("\n", 0, sound.end() if sound else 0)
        return TableError(
            f"{self.name}, line {line}: a quote ({quote}) is not closed, or stands inside a cell. "
            "Put quotes around the whole cell, and double those within it."
        )
