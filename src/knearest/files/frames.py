"""Questions asked of many columns at once. In a wide table, a query for each column would cost more than the work."""

import polars as pl

FIRST_ROWS = 100  # these usually settle whether a column has some kind of cell


def columns_where(frame: pl.DataFrame, names: list[str], test: pl.Expr) -> list[str]:
    """Those of `names` that pass `test`, an expression on `pl.all()` that gives one boolean a column."""
    if not names:
        return []
    results = frame[names].lazy().select(test).collect(engine="in-memory").row(0)
    return [name for name, passed in zip(names, results, strict=True) if passed]


def columns_with(cells: pl.DataFrame, names: list[str], pattern: str) -> list[str]:
    """Those of `names` in which some cell matches `pattern`."""
    test = pl.all().str.contains(pattern).any()
    found = set(columns_where(cells.head(FIRST_ROWS), names, test))
    if cells.height > FIRST_ROWS:
        found.update(columns_where(cells, [name for name in names if name not in found], test))
    return [name for name in names if name in found]
