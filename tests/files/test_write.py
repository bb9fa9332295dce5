import csv
import json

import polars as pl
import pytest

from knearest.files.options import TableError
from knearest.files.text import printable
from knearest.files.write import check_output, write_table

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
