"""Which fields a training table gives, and how any later table becomes a matrix of the same fields."""

from typing import Any, NamedTuple

import numpy as np

from knearest.tables.columns import SPANS, Column, Table
from knearest.tables.fields import DATE_PARTS, UNSEEN, Field, Levels, as_days, as_numbers, fold, suggest
from knearest.tables.kinds import ColumnInfo, judge
from knearest.tables.reading import Source, open_table, require_distinct


class Encoded(NamedTuple):
    matrix: np.ndarray  # float64 (rows, fields)
    columns: dict[int, Column]  # the cells behind it, by the position of their training column


class Schema:
    """The training table's columns, and the fields that are made of them."""

    def __init__(self, table: Table, infos: list[ColumnInfo], fields: list[Field]) -> None:
        self.table, self.infos, self.fields = table, infos, fields
        self.used = sorted({field.column for field in fields})  # the positions of the columns that have a field
        self.levels = {
            place: Levels(table.columns[place].levels)
            for place in self.used
            if infos[place].kind in ("category", "ordered")
        }

    @classmethod
    def learn(cls, table: Table, rows: np.ndarray | None = None, textbook: bool = False) -> "Schema":
        """Judge the columns by `rows`, or by all. Unless the metric is a `textbook` one, a date gives its cycles."""
        judged = table if rows is None else table.take(rows)
        infos, fields = judge(judged), []
        numeric = all(column.dtype in ("float", "integer") for column in table.columns)
        if textbook and numeric and all(info.kind == "constant" for info in infos):
            infos = [info._replace(kind="number", reason="") for info in infos]  # identical rows simply all tie
        for place, (info, column) in enumerate(zip(infos, judged.columns, strict=True)):
            if info.used:
                fields.append(Field(place, "category" if info.kind == "category" else "number"))
            if info.kind == "date" and not textbook:
                days = as_days(column)
                days = days[~np.isnan(days)]
                for part, cycle in DATE_PARTS.items():
                    if np.ptp(days) > cycle.days and np.ptp(cycle.position(days)) > 0:
                        fields.append(Field(place, part))
        if not fields:
            reasons = "; ".join(f"{info.name!r}: {info.reason}" for info in infos[:5])
            raise ValueError(f"No column can tell rows apart ({reasons}). Add a column of numbers or categories.")
        return cls(table, infos, fields)

    @property
    def used_names(self) -> list[str]:
        return [self.infos[place].name for place in self.used]

    @property
    def n_levels(self) -> list[int]:
        """For each field, how many levels it has, or 0 if it is a number."""
        return [len(self.table.columns[field.column].levels) * (field.part == "category") for field in self.fields]

    def encode(self, table: Any) -> Encoded:
        """The fields of anything that `open_table` takes. Only the columns that are used are read."""
        source = open_table(table)
        columns = self._by_name(source) if source.named and self.table.named else self._by_position(source)
        matrix, last, values = np.empty((source.n_rows, len(self.fields))), None, np.empty(0)
        for at, (place, part) in enumerate(self.fields):
            if place != last:  # the parts of a date lie together
                last, values = place, self._values(place, columns[place])
            matrix[:, at] = values
            if part in DATE_PARTS:
                present = ~np.isnan(values)
                matrix[present, at] = DATE_PARTS[part].position(values[present])
        return Encoded(matrix, columns)

    def _values(self, place: int, given: Column) -> np.ndarray:
        kind = self.infos[place].kind
        if given.missing.all():  # a blank column may have any dtype
            return np.full(len(given.missing), np.nan)
        if kind == "date":
            return as_days(given)
        if place not in self.levels:
            return as_numbers(given, span=self.table.columns[place].dtype in SPANS)
        codes = self.levels[place].codes(given)
        return codes if kind == "category" else np.where(codes == UNSEEN, np.nan, codes)

    def _by_position(self, source: Source) -> dict[int, Column]:
        if len(source.names) != len(self.infos):
            raise ValueError(
                f"X has {len(source.names)} features, but AutoKNN is expecting {len(self.infos)} features as "
                "input; give the columns that it was fitted on, in the same order."
            )
        return {place: source.read(place)._replace(name=self.infos[place].name) for place in self.used}

    def _by_name(self, source: Source) -> dict[int, Column]:
        exact = {name: at for at, name in enumerate(source.names)}
        known = {info.name for info in self.infos}
        loose = {fold(name): at for name, at in exact.items() if name not in known}
        matched, absent = {}, []
        for place, name in zip(self.used, self.used_names, strict=True):
            if (at := exact[name] if name in exact else loose.pop(fold(name), None)) is None:
                absent.append(name)
            else:
                matched[place] = at
        if absent:
            listed = ", ".join(repr(name) + suggest(name, exact.keys() - known) for name in absent[:8])
            more = f" and {len(absent) - 8} more" if len(absent) > 8 else ""
            raise ValueError(
                f"The table lacks columns that the model needs: {listed}{more}. Add them, empty if unknown."
            )
        if len(exact) < len(source.names):
            needed = {source.names[at] for at in matched.values()}
            require_distinct(name for name in source.names if name in needed)
        return {place: source.read(at) for place, at in matched.items()}
