"""`knearest inspect`: how a file was read."""

from typing import TYPE_CHECKING, Any

from knearest.cli.options import AsJson, Ignore, TableFile, read_options, with_groups
from knearest.cli.terminal import say, say_json, say_table, tell_all
from knearest.files.options import ReadOptions
from knearest.files.text import counted, shown

if TYPE_CHECKING:
    import polars as pl


@with_groups(reading=read_options)
def inspect(table: TableFile, *, ignore: Ignore = None, as_json: AsJson = False, reading: ReadOptions) -> None:
    """Show how a file is read.

    Lists each column's kind, gaps and values, and says which lines were skipped.

    \b
    Examples:
      knearest inspect sales.xlsx --sheet 2024
      knearest inspect export.csv --decimal comma --missing -999
    """
    from knearest.files.read import read_table

    found = read_table(table, reading, ignore=ignore or ())
    tell_all("note", found.notes)
    source, columns = found.source, [_summary(column) for column in found.frame]
    if as_json:
        say_json({"rows": found.cells.height, "columns": columns})
        return
    shape = f"{counted(found.cells.height, 'row')}, {counted(len(columns), 'column')}"
    say(f"{source.name}: {shape} ({source.description})\n")
    rows = [[shown(it["name"]), it["kind"], f"{it['missing']:,}", f"{it['distinct']:,}", _values(it)] for it in columns]
    say_table(["column", "kind", "missing", "distinct", "values"], rows, "<<>><")


def _summary(column: "pl.Series") -> dict[str, Any]:
    from knearest.files.columns import kind_of

    kind, values = kind_of(column.dtype), column.drop_nulls()
    summary = {"name": column.name, "kind": kind, "missing": column.null_count(), "distinct": values.n_unique()}
    if kind not in ("text", "boolean"):
        return {**summary, "min": values.min(), "max": values.max()}
    counts = values.alias("value").value_counts().sort("count", "value", descending=[True, False])
    return {**summary, "commonest": counts["value"].head(4).to_list()}


def _values(summary: dict[str, Any]) -> str:
    if "commonest" not in summary:
        return f"{shown(summary['min'])} to {shown(summary['max'])}" if summary["distinct"] else ""
    more = ["…"] * (summary["distinct"] > len(summary["commonest"]))
    return shown(", ".join([*(shown(value, 24) for value in summary["commonest"]), *more]), 60)
