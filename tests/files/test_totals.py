import pytest
from sample_files import joined

from knearest.files.read import read_table, stream_table
from knearest.files.sources import delimited
from knearest.files.template import Template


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


def test_totals_are_found_across_blocks(tmp_path, monkeypatch):
    groups = [line for group in range(60) for line in (f"g{group},a,1", f"g{group},b,2", f"g{group} Total,,3")]
    (path := tmp_path / "t.csv").write_text(joined("group,kind,x", *groups, ",,180"))
    whole = read_table(path)
    monkeypatch.setattr(delimited, "BLOCK", 100)
    blocks = list(stream_table(path, like=Template(whole.frame)))
    assert len(blocks) > 5
    assert whole.frame["x"].to_list() == [x for block in blocks for x in block.frame["x"]] == [1, 2] * 60
