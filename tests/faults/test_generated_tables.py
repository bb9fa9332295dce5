"""Generated and damaged files end in a table or a `TableError`. KNEAREST_FUZZ=10000 tries that many."""

import gzip
import io
import os
import random
from datetime import datetime
from pathlib import Path

import polars as pl
import xlsxwriter

from knearest.files.options import ReadOptions, TableError
from knearest.files.read import read_table, stream_table
from knearest.files.template import Template

CASES = int(os.environ.get("KNEAREST_FUZZ", "150"))

KINDS = (
    ("1", "22", "-3", "0", "007", "9" * 25),
    ("1.5", "-0.25", "1e308", "1e999", ".5", "inf", "nan"),
    ("1,5", "1.234,5", "1,234", "1 234", "(12)", "−4"),
    ("$5", "€ 1,20", "12%", "3 kg", "4.5kg", "١٢٣"),
    ("2021-03-04", "2021-13-45", "0000-01-01", "9999-12-31", "2021-03-04T05:06:07Z", "2021-03-04 05:06:07+02:00"),
    ("3/4/2021", "13/4/21", "4.13.2021", "4 Mar 2021", "March 4, 2021", "31/2/2021"),
    ("12:30", "25:61", "1:02:03.5", "7:05 PM"),
    ("yes", "no", "TRUE", "false"),
    ("red", "Red ", "Zoë", "東京", "a b c d", "5'10\"", "x,y", "two\nlines", "=1+1"),
)
STRAYS = (
    "",
    " ",
    "NA",
    "?",
    "-",
    "Total",
    "red Total",
    "Subtotal",
    "mean",
    "# note",
    "Note:",
    "sep=;",
    "*",
    "^a$",
    "line",
    "width",
    "0",
    "```",
)
MARKS = (b'"', b"'", b",", b";", b"\t", b"\n", b"\r", b"\\", b"\0", b"\xff", b"\xef\xbb\xbf", b"  ", b"\n\n", b"#")
OPTIONS = (
    *[{}] * 8,
    *({"header": line} for line in (0, 1, 2, 99)),
    *({"footer": line} for line in (0, 1, 4)),
    *({"separator": mark} for mark in (";", "space", '"')),
    {"decimal": "comma", "dates": "day-first"},
    {"decimal": "point", "dates": "month-first"},
    {"missing": ["0", "red"]},
    {"number": ["a"]},
    {"category": ["a"], "keep_case": True},
    {"encoding": "utf-16"},
)
KNOWN = pl.DataFrame({"a": [1.5, 2.0], "b": ["red", "blue"], "c": [datetime(2021, 3, 4)] * 2, "d": [True, False]})


def generated_rows(rng):
    columns = [rng.sample(kind, rng.randint(1, 3)) for kind in rng.choices(KINDS, k=rng.randint(1, 5))]
    header = list("abcde"[: len(columns)])
    rows = [header] * rng.choice((0, 1, 1, 1, 2)) + [[*map(rng.choice, columns)] for _ in range(rng.randint(0, 12))]
    for _ in range(rng.randint(0, 2)):
        rows.insert(rng.randint(0, len(rows)), rng.choices(STRAYS, k=rng.randint(0, 6)))
    odd = STRAYS + rng.choice(KINDS)
    return [[rng.choice(odd) if rng.random() < 0.05 else cell for cell in row] for row in rows]


def as_text(rng, rows):
    separator, quote = rng.choice(",,;\t| "), rng.choice(('"', '"', "'", ""))

    def written(cell):
        needs_quotes = quote and any(mark in cell for mark in (separator, quote, "\n"))
        return quote + cell.replace(quote, quote * 2) + quote if needs_quotes else cell

    text = rng.choice(("\n", "\r\n", "\r")).join(separator.join(map(written, row)) for row in rows)
    return text.encode(rng.choice(("utf-8", "utf-8", "utf-8-sig", "utf-16", "cp1252")), "replace")


def as_gzip(rng, rows):
    return gzip.compress(as_text(rng, rows), mtime=0)


def as_workbook(rng, rows):
    with xlsxwriter.Workbook(file := io.BytesIO(), {"in_memory": True}) as workbook:
        workbook.set_properties({"created": datetime(2020, 1, 1)})
        sheet = workbook.add_worksheet()
        for line, row in enumerate(rows):
            sheet.write_row(line, 0, row)
    return file.getvalue()


def as_parquet(rng, rows):
    dtypes = (pl.Int8, pl.UInt64, pl.Float32, pl.Boolean, pl.Date, pl.Datetime, pl.Time, pl.Duration, pl.Decimal(9, 2))
    columns = {}
    for place, name in enumerate("abcd"[: rng.randint(1, 4)]):
        texts = pl.Series([row[place] if place < len(row) else None for row in rows], dtype=pl.String)
        typed = texts.str.len_bytes().cast(pl.Int64).cast(rng.choice(dtypes))
        columns[name] = rng.choice((texts, texts.cast(pl.Categorical), typed, typed))
    pl.DataFrame(columns).write_parquet(file := io.BytesIO())
    return file.getvalue()


def damaged(rng, content):
    for _ in range(rng.choice((0, 0, 1, 1, 3))):
        at, length = rng.randint(0, len(content)), rng.choice((0, 0, 1, 1, 1, 5, len(content)))
        content = content[:at] + rng.choice((b"", rng.choice(MARKS), rng.randbytes(1))) + content[at + length :]
    return content


def outcome(seed, path):
    rng = random.Random(seed)
    (save,) = rng.choices((as_text, as_gzip, as_workbook, as_parquet), (16, 1, 1, 2))
    path.write_bytes(damaged(rng, save(rng, generated_rows(rng))))
    options = ReadOptions(**rng.choice(OPTIONS))
    try:
        if rng.random() < 0.25:
            like = Template(KNOWN.select(rng.sample(KNOWN.columns, rng.randint(1, 2))))
            tables = list(stream_table(path, options, like=like))
        else:
            tables = [read_table(path, options)]
    except TableError:
        return "refused"
    assert all(table.frame.height == table.cells.height > 0 for table in tables)
    return "read"


def test_any_file_ends_in_a_table_or_a_clear_error(tmp_path, capfd):
    outcomes = set()
    for seed in range(CASES):
        try:
            outcomes.add(outcome(seed, tmp_path / "table"))
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert outcomes == {"read", "refused"}
    assert capfd.readouterr().err == ""


def test_a_parquet_file_with_a_wrong_byte(tmp_path, capfd):
    """Polars' own reader panics on some of these, and aborts on one."""
    pl.read_csv(Path(__file__).parents[2] / "examples" / "penguins.csv")[:40].to_pandas().to_parquet(
        file := io.BytesIO()
    )
    rng, path, refused = random.Random(0), tmp_path / "table", 0
    for _ in range(2 * CASES):
        content = bytearray(file.getvalue())
        content[rng.randrange(4, 2000)] = rng.randrange(256)
        path.write_bytes(content)
        try:
            read_table(path)
        except TableError as error:
            refused += "damaged Parquet" in str(error)
    assert refused
    assert capfd.readouterr().err == ""
