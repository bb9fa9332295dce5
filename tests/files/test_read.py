"""A file as people save it gives the same table as a clean one."""

import gzip
import io
import lzma
import sys
from datetime import date, datetime, time, timedelta

import polars as pl
import pytest
import xlsxwriter
from polars.testing import assert_frame_equal

from knearest.files.options import ReadOptions, TableError
from knearest.files.read import read_table, stream_table
from knearest.files.sources import delimited
from knearest.files.template import Template

CLEAN = pl.DataFrame(
    {
        "city": ["Zürich", "São Paulo", "Zürich", "Lyon, FR", "São Paulo", "Zürich"],
        "joined": [date(2021, 3, day) for day in (1, 9, 14, 2, 28, 5)],
        "income": [1200.5, 48000.25, None, -310.0, 5.75, 1234567.5],
        "visits": [3, 0, 12, 7, 1500, 4],
        "member": ["yes", "no", "no", "yes", "no", "yes"],
    }
)
TEXT = CLEAN.write_csv()
HEADER, *LINES = TEXT.splitlines()
SEMICOLONS = CLEAN.write_csv(separator=";", decimal_comma=True)


def joined(*lines):
    return "\n".join(lines) + "\n"


SAVED = {
    "clean": TEXT,
    "tabs": CLEAN.write_csv(separator="\t"),
    "bars": CLEAN.write_csv(separator="|"),
    "semicolons and decimal commas": SEMICOLONS,
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "single quotes": CLEAN.write_csv(quote_char="'", quote_style="non_numeric"),
    "spaces after commas": CLEAN.select(reversed(CLEAN.columns)).write_csv(separator="|").replace("|", ", ")
    .replace("Lyon, FR", '"Lyon, FR"'),
    "Windows line ends": TEXT.replace("\n", "\r\n"),
    "old Mac line ends": TEXT.replace("\n", "\r"),
    "no last line end": TEXT.rstrip(),
    "byte order mark": TEXT.encode("utf-8-sig"),
    "Windows-1252": TEXT.encode("cp1252"),
    "UTF-16": CLEAN.write_csv(separator="\t").encode("utf-16"),
    "separate accents": TEXT.replace("ü", "u\u0308"),
    "gzip": gzip.compress(TEXT.encode()),
    "title": joined("Members, by city", "", HEADER, *LINES),
    "padded title": joined("Members,,,,", ",,,,", HEADER, *LINES),
    "export details": joined("Exported:,2024-05-01", "Rows,6", "", HEADER, *LINES),
    "comments": joined("# one, two, three, four, five", "#", HEADER, *LINES[:2], "# checked", *LINES[2:]),
    "commented header": joined("# " + HEADER, *LINES),
    "separator line": "sep=;\n" + SEMICOLONS,
    "code fence": joined("```csv", HEADER, *LINES, "```"),
    "group names": joined("Who,Who,Money,Money,", HEADER, *LINES),
    "units": joined(HEADER, ",,EUR,a year,", *LINES),
    "blank rows": joined("", HEADER, "", *LINES[:3], "   ", ",,,,", *LINES[3:], ",,,,", ""),
    "footer": joined(HEADER, *LINES, "", "Source: the club, May 2024", "Provisional"),
    "padded footer": joined(HEADER, *LINES, "Figures are provisional,,,,"),
    "totals": joined(HEADER, *LINES, "Total,,1283464,1526,"),
    "totals without a label": joined(HEADER, *LINES, "", ",,1283464,1526,"),
    "totals under any label": joined(HEADER, *LINES, "Everyone,,1283464,1526,"),
    "totals under the dates": joined(HEADER, *LINES, ",Total members,1283464,1526,"),
    "totals and averages": joined(HEADER, *LINES, "Total,,1283464,1526,", "Average,,256692.8,254.3,"),
    "totals on top": joined(HEADER, ",,EUR,a year,", "Total,,1283464,1526,", *LINES),
    "subtotals": joined(HEADER, LINES[0], "Zürich Total,,1200.5,3,", *LINES[1:5], "Subtotal,,1,2,", LINES[5]),
    "units without letters": joined(HEADER, ",,$,-,", *LINES),
    "a rule under the header": joined(HEADER, "----,------,------,------,------", *LINES),
    "header again": joined(HEADER, *LINES[:3], HEADER, *LINES[3:]),
    "pandas index": joined("," + HEADER, *(f"{row},{line}" for row, line in enumerate(LINES))),
    "pandas index, saved twice": joined("Unnamed: 0," + HEADER, *(f"{row},{line}" for row, line in enumerate(LINES))),
    "R row names": joined(HEADER, *(f'"{row + 1}",{line}' for row, line in enumerate(LINES))),
    "trailing separators": joined(*(line + ",," for line in [HEADER, *LINES])),
    "stray spaces and case": joined(" " + HEADER, *LINES[:-1], " ZÜRICH ,2021-03-05,1234567.5, 4,Yes"),
    "money": TEXT.replace("1200.5", '"$1,200.50"').replace("-310.0", "($310)").replace("1500", '"1,500"'),
    "thousands points": SEMICOLONS.replace("1234567,5", "1.234.567,5 €").replace("1500", "1.500"),
    "thousands spaces": SEMICOLONS.replace("48000,25", "48\u202f000,25").replace("-310", "\u2212310"),
    "dates with dots": CLEAN.write_csv(date_format="%d.%m.%Y"),
    "day first": CLEAN.write_csv(date_format="%d/%m/%Y"),
    "month first": CLEAN.write_csv(date_format="%-m/%-d/%y"),
    "month names": CLEAN.write_csv(separator="\t", date_format="%B %-d, %Y"),
    "midnight": CLEAN.with_columns(pl.col("joined").cast(pl.Datetime)).write_csv(),
    **{f"gap as {gap}": CLEAN.write_csv(null_value=gap) for gap in ("?", "n/a", "NA", "-", "***", "#DIV/0!", "NaN")},
}  # fmt: skip


@pytest.fixture
def read(tmp_path):
    def read(content, like=None, **options):
        path = tmp_path / "t [1].csv"
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read_table(path, ReadOptions(**options), like=like)

    return read


def workbook(**sheets):
    file = io.BytesIO()
    with xlsxwriter.Workbook(file, {"default_date_format": "d/m/yy"}) as book:
        for name, rows in sheets.items():
            sheet = book.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number + 1, 1, row)
    return file.getvalue()


def parquet(frame):
    frame.write_parquet(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    assert_frame_equal(read(SAVED[name]).frame, CLEAN, check_column_order=False)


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


def test_impossible_years_are_gaps(read):
    far = pl.DataFrame({"d": pl.Series([2**62, 0]).cast(pl.Datetime("ms")), "x": 1})
    for content in (parquet(far), "d,x\n0000-01-01,1\n9999-12-31,1\n"):
        table = read(content)
        assert table.frame["d"].is_null().to_list() == [True, False]
        assert "impossible year" in table.notes[0]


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
    ("content", "names", "rows"),
    [
        (joined(*LINES), ["column_1", "column_2", "column_3", "column_4", "column_5"], 6),
        ("1,2,3\n4,5,6\n7,8,9\n", ["column_1", "column_2", "column_3"], 3),
        ("5.1,3.5,rare\n4.9,3.0,a\n4.7,3.2,a\n", ["column_1", "column_2", "column_3"], 3),
        ("x,s,n\nx,y,n\nb,s,w\nb,y,w\n", ["column_1", "column_2", "column_3"], 4),
        ("  1.5   20  3\n 12.5    7  4\n  2.0   11  3\n", ["column_1", "column_2", "column_3"], 3),
        ("shape,colour\nround,red\nflat,red\nround,blue\n", ["shape", "colour"], 3),
        ("country,2019,2020\nChad,5.5,6\nPeru,7,8.5\n", ["country", "2019", "2020"], 2),
        (",0,1,2\n0,0.5,0.1,3\n1,0.2,0.7,4\n", ["0", "1", "2"], 2),
        ("0,1,2,label\n0.5,0.1,3,1\n0.2,0.7,4,0\n", ["0", "1", "2", "label"], 2),
        ("#,name,hp\n1,Ann,45\n2,Bo,60\n", ["#", "name", "hp"], 2),
        ("x,X,x\n1,2,3\n", ["x", "X", "x_2"], 1),
        ("sepal length\n1.5\n2.5\n", ["sepal length"], 2),
        (",mpg\nFiat 128,32.4\nValiant,18.1\n", ["column_1", "mpg"], 2),
        ("^a.*$,*\n1,2\n3,4\n", ["(^a.*$)", "(*)"], 2),
        ("line,width\n1,2\n3,4\n", ["line", "width"], 2),
        ("name,a,b,c\nAnn Lee,1,2,3\nBo Li,4,5,6\nCy Wu,,,\n", ["name", "a", "b", "c"], 3),
        ("firm,sector,size\nBP,oil,5\nTotal,oil,4\n", ["firm", "sector", "size"], 2),
        ("colour,x\n#ff0000,1\n#00ff00,\n", ["colour", "x"], 2),
    ],
)
def test_the_header_is_told_from_data(read, content, names, rows):
    frame = read(content).frame
    assert (frame.columns, frame.height) == (names, rows)


def test_the_header_can_be_named(read):
    assert read("1,2\n5,6\n7,8\n", header=1).frame.to_dict(as_series=False) == {"1": [5, 7], "2": [6, 8]}
    assert read("a,b\nc,d\n", header=0).frame.height == 2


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


@pytest.mark.parametrize(
    "content",
    [
        "x,y\n1,2\n2,4\n3,6\n4,8\n10,20\n",
        joined("x,y", *["1,a", "-1,b"] * 10, "1,a", "1,b"),
        joined("a,b,c,d", *["1,3,0,7"] * 12, "12,2,0,6"),
        "product,kind,price\nColgate,paste,2\nColgate Total,paste,3\nTotal Recall,,9\nTotal Eclipse,film,5\n",
        "rating,x\nGood,1\nBad,5\nAverage,3\n",
        "sex,n\nTotal,5\nMale,2\nTotal,7\nMale,3\n",
    ],
)
def test_rows_that_only_resemble_totals_are_kept(read, content):
    assert read(content).frame.height == content.count("\n") - 1


def test_the_footer_can_be_named(read):
    assert_frame_equal(read(joined(HEADER, *LINES, "", "a,b,c,d,e,f", "1,2,3,4,5,6"), footer=8).frame, CLEAN)
    for name in ("totals", "totals without a label", "totals on top"):
        assert "--footer 0" in read(SAVED[name]).notes[-1]
        assert read(SAVED[name], footer=0).frame.height == 7


def test_totals_are_found_across_blocks(tmp_path, monkeypatch):
    groups = [line for group in range(60) for line in (f"g{group},a,1", f"g{group},b,2", f"g{group} Total,,3")]
    (path := tmp_path / "t.csv").write_text(joined("group,kind,x", *groups, ",,180"))
    whole = read_table(path)
    monkeypatch.setattr(delimited, "BLOCK", 100)
    blocks = list(stream_table(path, like=Template(whole.frame)))
    assert len(blocks) > 5
    assert whole.frame["x"].to_list() == [x for block in blocks for x in block.frame["x"]] == [1, 2] * 60


def test_what_is_assumed_is_said(read):
    assert "most of it is numbers" in read(joined("x,y", *["0,a", "1,a", "2,b", "3+,b"] * 5)).notes[0]
    assert "Skipped 2 lines among" in read("a,b\n1,2\n,\n\n3,4\n\n").notes[0]
    assert "Line 3" in read("a,b,c\n1,2,3\n4,5\n6,7,8\n").notes[0]
    assert "'A' was read as 'a'" in read("x,y\na,1\na,2\nA,3\n").notes[0]
    assert read("x,y\na,1\na,2\nA,3\n", keep_case=True).frame["x"].to_list() == ["a", "a", "A"]
    assert read(TEXT).notes == []


def test_a_number_can_mean_a_gap(read):
    assert read("x;y\n-200;1\n-200,0;2\n2,5;3\n", missing=["-200"]).frame["x"].to_list() == [None, None, 2.5]


def test_labels_are_spelt_as_in_the_file(read):
    table = read("a,b,c\n007,1.0,TRUE\n010,1,false\n007,1.0,TRUE\n,2.50,true\n")
    assert table.labels("a").to_list() == ["007", "010", "007", None]
    assert table.labels("b").to_list() == ["1.0", "1.0", "1.0", "2.50"]
    assert table.labels("c").to_list() == ["TRUE", "false", "TRUE", "TRUE"]


class TestLikeTheTrainingFile:
    @pytest.fixture
    def like(self, read):
        table = read("code;when;size;kind;y\n007;25/12/2023;1,5;Big;a\n012;01/02/2024;2,25;small;b\n")
        return Template(table.frame.drop("y"), table.style, "y")

    @pytest.mark.parametrize(
        "content",
        [
            "code;when;size;kind\n007;03/04/2024;1,250;Big\n",
            "KIND,extra,Size ,when,code\n big,?,1.25,2024-04-03,7\n",
            "code,when,size,kind\n7.0,45385,1.25,Big\n",
            "007;03/04/2024;1,25;Big\n",
            "007;03/04/2024;1,25;Big;a\n",
            parquet(pl.DataFrame({"code": 7, "when": date(2024, 4, 3), "size": 1.25, "kind": "BIG"})),
        ],
    )
    def test_one_row(self, read, like, content):
        assert read(content, like).frame.to_dicts() == [
            {"code": "007", "when": date(2024, 4, 3), "size": 1.25, "kind": "Big"}
        ]

    def test_blank_columns_keep_their_kinds(self, read, like):
        frame = read("code,when,size,kind\n,,,huge\n", like).frame
        assert frame.row(0) == (None, None, None, "huge")
        assert frame["size"].dtype.is_numeric()
        assert frame["when"].dtype.is_temporal()

    def test_text_is_no_duration(self, read):
        like = Template(pl.DataFrame({"x": 1, "wait": timedelta(hours=1)}))
        assert read("x,wait\n2,\n", like).frame.schema == like.schema
        with pytest.raises(TableError, match="'1h' is text, not a duration"):
            read("x,wait\n2,1h\n", like)

    def test_mistakes(self, read, like):
        with pytest.raises(TableError, match=r"lacks the column 'size'. It has 'sise'"):
            read("code,when,sise,kind\n7,,1,Big\n", like)
        with pytest.raises(TableError, match=r"row 1 \(line 2\), column 'size': 'tall' is not a number"):
            read("code,when,size,kind\n7,,tall,Big\n", like)
        with pytest.raises(TableError, match="'4 cm' is not a number"):
            read("code,when,size,kind\n7,,4 cm,Big\n", like)


@pytest.mark.parametrize("as_parquet", [False, True])
def test_blocks_add_up_to_the_whole(tmp_path, monkeypatch, as_parquet):
    frame = pl.concat([CLEAN] * 40).with_columns(pl.col("city").replace("Lyon, FR", "Lyon,\nFR"))
    path = tmp_path / "long"
    path.write_bytes(parquet(frame) if as_parquet else ("Title\n" + frame.write_csv() + "\nThe end\n").encode())
    whole = read_table(path)
    monkeypatch.setattr(delimited, "BLOCK", 700)
    monkeypatch.setattr("knearest.files.sources.parquet.BLOCK_CELLS", 100)
    blocks = list(stream_table(path, like=Template(whole.frame)))
    assert len(blocks) > 5
    assert whole.frame.height == 240
    assert_frame_equal(pl.concat([block.frame for block in blocks], how="vertical_relaxed"), whole.frame)
    assert_frame_equal(read_table(path).frame, whole.frame)
    assert blocks[-1].place(blocks[-1].frame.height - 1) == whole.place(239)


def test_a_later_block_cannot_change_the_order_of_dates(tmp_path, monkeypatch):
    path = tmp_path / "dates.csv"
    path.write_text(joined("d,x", *["25/01/2024,1"] * 100, *["01/25/2024,1"] * 100))
    monkeypatch.setattr(delimited, "BLOCK", 130)
    with pytest.raises(TableError, match=r"row 101 .* '01/25/2024' is not a day-first date"):
        list(stream_table(path, like=Template(pl.DataFrame({"d": date(2024, 1, 1)}))))
