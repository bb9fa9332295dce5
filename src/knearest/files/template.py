"""What is known before a file is read, because it must match an earlier one."""

from dataclasses import dataclass, field

import polars as pl

from knearest.files.options import Mark, Order


@dataclass
class Style:
    """How a file was written. A model keeps its training file's, to read a short file that cannot tell by itself."""

    separator: str | None = None
    names: list[str] = field(default_factory=list)  # every column, in the file's order
    marks: dict[str, Mark] = field(default_factory=dict)
    orders: dict[str, Order] = field(default_factory=dict)
    units: dict[str, str] = field(default_factory=dict)
    missing: list[str] = field(default_factory=list)
    lenient: list[str] = field(default_factory=list)  # the columns where text among numbers is a gap
    keep_case: bool = False


class Template:
    """The columns that a new file must supply: their names, types and categories are those of `rows`.

    `target` is the earlier file's column that a new one usually lacks, and `remedy` ends the message about any other.
    """

    def __init__(
        self, rows: pl.DataFrame, style: Style | None = None, target: str | None = None, remedy: str = ""
    ) -> None:
        self.rows, self.schema, self.style = rows, rows.schema, style or Style()
        self.target, self.remedy = target, remedy
        self._categories: dict[str, pl.Series] = {}

    def categories(self, name: str) -> pl.Series:
        if name not in self._categories:
            self._categories[name] = self.rows[name].drop_nulls().unique().cast(pl.String)
        return self._categories[name]
