import pytest
from polars.testing import assert_frame_equal
from sample_files import CLEAN, HEADER, LINES, SAVED, joined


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


def test_the_footer_can_be_named(read):
    assert_frame_equal(read(joined(HEADER, *LINES, "", "a,b,c,d,e,f", "1,2,3,4,5,6"), footer=8).frame, CLEAN)
    for name in ("totals", "totals without a label", "totals on top"):
        assert "--footer 0" in read(SAVED[name]).notes[-1]
        assert read(SAVED[name], footer=0).frame.height == 7
