def test_the_penguins(knearest):
    found = knearest("inspect examples/penguins.csv --json").json
    assert found["rows"] == 344
    assert [column["missing"] for column in found["columns"]] == [0, 2, 2, 2, 2, 11, 0, 0]
    assert [column["kind"] for column in found["columns"]].count("number") == 5
    lines = [line.split() for line in knearest("inspect examples/penguins.csv").out.splitlines()]
    assert ["year", "number", "0", "3", "2007", "to", "2009"] in lines
