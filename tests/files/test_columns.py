from datetime import date, datetime, time

import polars as pl
import pytest
from sample_files import joined, parquet, workbook

from knearest.files.options import TableError
from knearest.files.read import stream_table
from knearest.files.sources import delimited
from knearest.files.template import Template


def test_impossible_years_are_gaps(read):
    far = pl.DataFrame({"d": pl.Series([2**62, 0]).cast(pl.Datetime("ms")), "x": 1})
    for content in (parquet(far), "d,x\n0000-01-01,1\n9999-12-31,1\n"):
        table = read(content)
        assert table.frame["d"].is_null().to_list() == [True, False]
        assert "impossible year" in table.notes[0]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["45%", "7.5%", "0"], [0.45, 0.075, 0]),
        (["12 kg", "7.5 kg", "n/a"], [12, 7.5, None]),
        (["1e3", "-.5", "5-", "１２"], [1000, -0.5, -5, 12]),
        (["1,23,456", "1'000"], [123456, 1000]),
        (["1.5", "inf", "none"], [1.5, None, None]),
        (["007", "12", "007"], ["007", "12", "007"]),
        (["12345678901234567891", "12345678901234567892"], ["12345678901234567891", "12345678901234567892"]),
        (["1st", "3rd", "3rd", "2nd"], ["1st", "3rd", "3rd", "2nd"]),
        (["None", "-", "+", "?"], ["None", "-", "+", None]),
        (["NA", "EU", "AS"], ["NA", "EU", "AS"]),
        (["New  York", "new york", "New York", "New York"], ["New York"] * 4),
        ([">50K", ">50K.", "＞５０Ｋ", ">50K"], [">50K"] * 4),
        (["5'10\"", "6'1\"", "5'2\""], ["5'10\"", "6'1\"", "5'2\""]),
        (['"two\nlines"', '"a ""b"""'], ["two lines", 'a "b"']),
        (["18.00.00", "7:05 PM"], [time(18), time(19, 5)]),
        (["2024-01-31T10:30:00+02:00"], [datetime(2024, 1, 31, 8, 30)]),
        (["1 Feb 2024 12:15 am"], [datetime(2024, 2, 1, 0, 15)]),
        (["2024-01", "Feb 2024"], [date(2024, 1, 1), date(2024, 2, 1)]),
    ],
)  # fmt: skip
def test_cells(read, cells, values):
    assert read(joined("x\ty", *(f"{cell}\t0.5" for cell in cells))).frame["x"].to_list() == values


@pytest.mark.parametrize(
    ("content", "message", "cure", "values"),
    [
        ("x,y\n1.5,a\nabout 2,b\n3,a\n", r"row 2 \(line 3\), column 'x': 'about 2'", {"number": ["x"]}, [1.5, None, 3]),
        ("x,y\nl2,a\n2,b\n3,a\n", "row 1 .* 'l2' is not a number", {"missing": ["l2"]}, [None, 2, 3]),
        ("x,y\n1,a\n2,b\n3+,a\n", "--category x", {"category": ["X"]}, ["1", "2", "3+"]),
        ("x,y\n$1,a\n$2,b\n€3,a\n", r"'€3' is not a number in \$", {"missing": ["€3"]}, [1, 2, None]),
        ("x;y\n1.234;a\n15;b\n", "'1.234' may have .* --decimal", {"decimal": "comma"}, [1234, 15]),
        ("x\ty\n1,234\ta\n15\tb\n", "'1,234' may have .* --decimal", {"decimal": "comma"}, [1.234, 15]),
        (workbook(S=[["x", "y"], ["1.234", "2,5"]]), "'1.234' may have", {"decimal": "comma"}, [1234]),
        ("x;y\n1.5;a\n2.5;a\n3,5;b\n", "'3,5' .* decimal point", {"number": ["x"]}, [1.5, 2.5, None]),
        ("x,y\n01/02/2024,a\n", "'01/02/2024' may have .* --dates", {"dates": "day-first"}, [date(2024, 2, 1)]),
        ("x,y\n香川,1\n京都,2\n".encode("shift_jis"), "--encoding", {"encoding": "shift_jis"}, ["香川", "京都"]),
    ],
)  # fmt: skip
def test_an_ambiguous_file_names_the_cell_and_a_cure_that_works(read, content, message, cure, values):
    with pytest.raises(TableError, match=message):
        read(content)
    assert read(content, **cure).frame["x"].to_list() == values


def test_a_number_can_mean_a_gap(read):
    assert read("x;y\n-200;1\n-200,0;2\n2,5;3\n", missing=["-200"]).frame["x"].to_list() == [None, None, 2.5]


def test_labels_are_spelt_as_in_the_file(read):
    table = read("a,b,c\n007,1.0,TRUE\n010,1,false\n007,1.0,TRUE\n,2.50,true\n")
    assert table.labels("a").to_list() == ["007", "010", "007", None]
    assert table.labels("b").to_list() == ["1.0", "1.0", "1.0", "2.50"]
    assert table.labels("c").to_list() == ["TRUE", "false", "TRUE", "TRUE"]


def test_a_later_block_cannot_change_the_order_of_dates(tmp_path, monkeypatch):
    path = tmp_path / "dates.csv"
    path.write_text(joined("d,x", *["25/01/2024,1"] * 100, *["01/25/2024,1"] * 100))
    monkeypatch.setattr(delimited, "BLOCK", 130)
    with pytest.raises(TableError, match=r"row 101 .* '01/25/2024' is not a day-first date"):
        list(stream_table(path, like=Template(pl.DataFrame({"d": date(2024, 1, 1)}))))
