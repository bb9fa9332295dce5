"""The ways that people write a missing value."""

import polars as pl

# Among text, only what cannot be a category: "None", "unknown" and "-" often are one.
AMONG_TEXT = r"^(\?+|NA|NaN|nan|<NA>|\\N|(?i:#?n/a|null)|#[A-Z/0]+[!?])$"
# Among numbers and dates, also any word for "nothing", and any cell without a letter or digit.
AMONG_VALUES = AMONG_TEXT + r"|^(?i:n\.? ?[ad]\.?|nan|nat|none|nil|missing|unknown|#nv|[^\w]+|_+)$"


def text_gaps(distinct: pl.Series) -> pl.Series:
    """Those of a text column's distinct cells that mean a gap. Among two-letter codes, NA is Namibia."""
    is_gap = distinct.str.contains(AMONG_TEXT)
    others = distinct.filter(~is_gap)
    if len(others) > 1 and others.str.contains("^[A-Z]{2}$").all():
        is_gap &= distinct != "NA"
    return distinct.filter(is_gap)


def without(cells: pl.Series, gaps: pl.Series) -> pl.Series:
    """`cells` with nulls in place of `gaps`."""
    return cells.set(cells.is_in(gaps.implode()), None) if len(gaps) else cells
