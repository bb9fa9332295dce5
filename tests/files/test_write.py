import csv
import json
from datetime import date, timedelta

import polars as pl
import pytest
from python_calamine import CalamineWorkbook

from knearest.files.drafts import check_output
from knearest.files.options import TableError
from knearest.files.text import printable
from knearest.files.write import write_table

BLOCKS = [pl.DataFrame({"id": ["007", "a,b"], "x": [1.5, None]}), pl.DataFrame({"id": ["é"], "x": [1 / 3]})]
READERS = {
    "csv": pl.read_csv,
    "TSV": lambda path: pl.read_csv(path, separator="\t"),
    "parquet": pl.read_parquet,
    "json": lambda path: pl.DataFrame(json.loads(path.read_bytes())),
}


@pytest.mark.parametrize("suffix", READERS)
def test_blocks_become_one_file(tmp_path, suffix):
    path = tmp_path / f"out.{suffix}"
    assert write_table(BLOCKS, path) == 3
    assert READERS[suffix](path).equals(pl.concat(BLOCKS))
    assert list(tmp_path.iterdir()) == [path]


def test_a_failure_leaves_the_old_file_and_prints_nothing(tmp_path, capsys):
    def failing():
        yield BLOCKS[0]
        raise TableError("bad cell")

    path = tmp_path / "out.csv"
    path.write_text("old")
    for output in (path, None):
        with pytest.raises(TableError, match="bad cell"):
            write_table(failing(), output)
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]
    assert capsys.readouterr().out == ""


def test_a_spreadsheet_gets_no_formula(capsys):
    formulas, plain = ["=1+1", "@SUM(A1)", "-2+3", "+cmd|' /c x'!A0", " =A1"], ["-1", "+", "-2.5e3", "<=50K", "a=b"]
    write_table([pl.DataFrame({"=name": formulas + plain})], None)
    cells = [row[0] for row in csv.reader(capsys.readouterr().out.splitlines())]
    assert cells == ["'" + cell for cell in ["=name", *formulas]] + plain


def test_a_workbook_has_numbers_as_numbers_and_text_as_text(tmp_path):
    text = ["=1+1", "{=A1}", "https://example.org/é"]
    block = pl.DataFrame({"text": text, "code": ["007", "12", None], "n": ["1.5", "2", None], "N": date(2024, 1, 2)})
    path = tmp_path / "out.xlsx"
    assert write_table([block, block], path) == 6
    header, *rows = CalamineWorkbook.from_path(path).get_sheet_by_index(0, load_merged_cells=False).to_python()
    assert header == block.columns
    assert [row[:3] for row in rows] == [[text[0], "007", 1.5], [text[1], "12", 2], [text[2], "", ""]] * 2
    assert str(rows[0][3]).startswith("2024-01-02")
    with pytest.raises(TableError, match="32,767 characters"):
        write_table([pl.DataFrame({"x": "a" * 40_000})], tmp_path / "long.xlsx")
    assert list(tmp_path.iterdir()) == [path]


def test_a_duration_is_spelt_out(capsys):
    write_table([pl.DataFrame({"wait": timedelta(hours=2)})], None)
    assert capsys.readouterr().out == "wait\nPT2H\n"


def test_a_terminal_gets_no_control_codes():
    assert printable("\x1b[2Jé\x9b\r\n") == "\\x1b[2Jé\\x9b\\r\n"


def test_an_input_is_never_the_output(tmp_path):
    source = tmp_path / "in.csv"
    source.write_text("x")
    (tmp_path / "link.csv").symlink_to(source)
    for output in (source, tmp_path / "link.csv"):
        with pytest.raises(TableError, match="also an input"):
            check_output(output, [None, tmp_path / "absent", str(source)])
    with pytest.raises(TableError, match="no folder"):
        check_output(tmp_path / "absent" / "out.csv", [])
