"""One spelling for each category, whatever its letter case, spaces and accents' encoding."""

import polars as pl

from knearest.files.gaps import text_gaps, without

CELL = pl.col("cell")


def _tidy(text: pl.Expr) -> pl.Expr:
    return text.str.normalize("NFC").str.replace_all(r"[\s\u200b\ufeff]+", " ").str.strip_chars()


def _key(text: pl.Expr, keep_case: bool) -> pl.Expr:
    """What the spellings of one category share. A full stop ends the labels of some files, and not of others."""
    if keep_case:
        return _tidy(text)
    return _tidy(text).str.normalize("NFKC").str.to_lowercase().str.replace(r"([^.])\.$", "$1")


def _as_number(text: pl.Expr) -> pl.Expr:
    """The key under which a code survives a spreadsheet, which turns 007 into 7, and a program, which writes 7.0."""
    return text.str.extract(r"^0*(\d+)(?:\.0+)?$")


def unify(cells: pl.Series, keep_case: bool, same: pl.Series | None = None) -> tuple[pl.Series, list[tuple[str, str]]]:
    """The cells in each category's commonest spelling, and the changes as (from, to).

    Cells with equal values in `same`, a series as long as `cells`, are one category too.
    """
    frame = pl.DataFrame({"cell": cells, "same": same if same is not None else pl.repeat(None, len(cells), eager=True)})
    distinct = frame.drop_nulls("cell").group_by("cell").agg(pl.len(), pl.col("same").first())
    gaps = text_gaps(distinct["cell"])
    distinct = distinct.filter(~CELL.is_in(gaps.implode())).with_columns(tidy=_tidy(CELL))
    distinct = distinct.with_columns(key=pl.coalesce(pl.col("same").cast(pl.String), _key(CELL, keep_case)))
    if distinct["key"].n_unique() == len(distinct) and distinct["tidy"].equals(distinct["cell"]):
        return without(cells, gaps), []
    # Equally common spellings are ordered by their text, so that the order of the rows does not matter.
    distinct = distinct.sort("len", "tidy").with_columns(chosen=pl.col("tidy").last().over("key"))
    changes = distinct.filter(pl.col("tidy") != pl.col("chosen")).select("tidy", "chosen").rows()
    return cells.replace_strict(distinct["cell"], distinct["chosen"], default=None, return_dtype=pl.String), changes


def respell(cells: pl.Series, known: pl.Series, keep_case: bool) -> pl.Series:
    """The cells in the spelling of the `known` categories. Those that match none stay as they are."""
    distinct = cells.drop_nulls().unique()
    strange = distinct.filter(~distinct.is_in(known.implode()))
    if not len(strange):
        return cells
    gaps = text_gaps(pl.concat([strange, known.head(2).rename(strange.name)]))
    found = strange.alias("cell").to_frame().with_columns(spelling=pl.lit(None, pl.String))
    for key in (_key(CELL, keep_case), _as_number(CELL)):
        keys = known.alias("cell").to_frame().select(known="cell", key=key).drop_nulls().unique("key", keep="none")
        match = key.replace_strict(keys["key"], keys["known"], default=None, return_dtype=pl.String)
        found = found.with_columns(pl.coalesce("spelling", match))
    found = found.drop_nulls()
    return without(cells, gaps).replace(found["cell"], found["spelling"])
