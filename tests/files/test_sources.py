import gzip
import io
import lzma
import sys

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal
from sample_files import CLEAN, HEADER, LINES, TEXT, joined, parquet, workbook

from knearest.files.options import TableError
from knearest.files.read import read_table


def test_a_workbook_with_a_cover_and_a_title(read):
    content = workbook(Empty=[], Cover=[["Our members"]], Data=[["Members"], [], CLEAN.columns, *CLEAN.rows()])
    table = read(content)
    assert_frame_equal(table.frame, CLEAN)
    assert "'Data'" in table.notes[0]
    assert table.place(0).endswith("row 1 (line 5)")
    with pytest.raises(TableError, match="Did you mean 'Data'"):
        read(content, sheet="Dta")


def test_a_cell_merged_over_rows_is_in_each(read):
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        sheet.merge_range("A1:B1", "Shops")
        sheet.write_row("A2", ["region", "staff"])
        sheet.merge_range("A3:A5", "North")
        sheet.write_column("B3", [3, 4, 5, 6])
    assert read(file.getvalue()).frame.rows() == [("North", 3), ("North", 4), ("North", 5), (None, 6)]


def test_parquet_text_reads_like_any_other(read):
    frame = pl.DataFrame([pl.Series("^a$", [" 1", "2", ""]), pl.Series("*", ["x ", "x", " "])])
    assert read(parquet(frame)).frame.to_dict(as_series=False) == {"(^a$)": [1, 2, None], "(*)": ["x", "x", None]}


def test_ordered_categories_keep_their_order_in_parquet(read, monkeypatch):
    sizes = pl.DataFrame({"size": pl.Series(["L", None, "S"], dtype=pl.Enum(["S", "M", "L"]))})
    assert_frame_equal(read(parquet(sizes)).frame, sizes)
    monkeypatch.setattr("knearest.files.sources.parquet.BLOCK_CELLS", 1)
    assert_frame_equal(read(parquet(sizes)).frame, sizes)


def test_a_workbook_keeps_every_digit(read):
    values = [1.23456789012345e-7, 1.234, 2.5e20]
    assert read(workbook(S=[["x", "y"], *([value, 1.234] for value in values)])).frame["x"].to_list() == values


def test_parquet_and_standard_input(read, monkeypatch):
    nested = read(parquet(CLEAN.with_columns(tags=[1, 2], __index_level_0__=7)))
    assert_frame_equal(nested.frame, CLEAN)
    assert "'tags'" in nested.notes[0]
    assert_frame_equal(read(parquet(CLEAN)).frame, CLEAN)
    for content in (TEXT.encode(), parquet(CLEAN)):
        monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
        assert_frame_equal(read_table("-").frame, CLEAN)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "is empty"),
        ("\n \n", "is empty"),
        ("a,b\n", "no rows"),
        ('[{"a": 1, "b": 2}]', "is JSON"),
        (joined(HEADER, *LINES, "Lyon, FR,2021-03-02,5,7,yes", *LINES), "line 8: 'yes' stands beyond the last column"),
        (joined(HEADER, *LINES, '"Lyon,2021-03-02,5,7,yes', LINES[0]), "line 8: a quote"),
        (joined("d,x", *(f"2021-02-{day},1" for day in range(10, 30))), "'2021-02-29' is not a date"),
        (b"PK\x03\x04 cut short", "cannot be read as a workbook"),
        (parquet(CLEAN)[:-20], "Parquet"),
        (parquet(pl.DataFrame({"tags": [[1], [2]]})), "no column of numbers"),
        (workbook(Empty=[]), "is empty"),
        ("<html><table>\n<tr><td>1</td></tr>\n</table></html>", "is HTML"),
        (lzma.compress(TEXT.encode()), "application/x-xz. Unpack it"),
        (b"SQLite format 3\0" + bytes(400) + TEXT.encode(), "is no table"),
        (bytes(range(256)), "neither utf-8 text, a workbook nor Parquet"),
        (gzip.compress(TEXT.encode())[:-20], "damaged gzip"),
    ],
)
def test_a_damaged_file_is_refused(read, content, message):
    with pytest.raises(TableError, match=message):
        read(content)
