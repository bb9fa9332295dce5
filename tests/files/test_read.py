"""A file as people save it gives the same table as a clean one."""

from datetime import date, timedelta

import polars as pl
import pytest
from polars.testing import assert_frame_equal
from sample_files import CLEAN, SAVED, TEXT, joined, parquet

from knearest.files.options import TableError
from knearest.files.read import read_table, stream_table
from knearest.files.sources import delimited
from knearest.files.template import Template


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    assert_frame_equal(read(SAVED[name]).frame, CLEAN, check_column_order=False)


def test_what_is_assumed_is_said(read):
    assert "most of it is numbers" in read(joined("x,y", *["0,a", "1,a", "2,b", "3+,b"] * 5)).notes[0]
    assert "Skipped 2 lines among" in read("a,b\n1,2\n,\n\n3,4\n\n").notes[0]
    assert "Line 3" in read("a,b,c\n1,2,3\n4,5\n6,7,8\n").notes[0]
    assert "'A' was read as 'a'" in read("x,y\na,1\na,2\nA,3\n").notes[0]
    assert read("x,y\na,1\na,2\nA,3\n", keep_case=True).frame["x"].to_list() == ["a", "a", "A"]
    assert read(TEXT).notes == []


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
