"""What a user can say about a file, and the error for a file that cannot be read without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal


class TableError(ValueError):
    """A table cannot be read or written. The message names the cause and the cure."""


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what is otherwise found from the file. Each is the command's option of the same name."""

    encoding: str | None = None
    separator: str | None = None
    decimal: Literal["point", "comma"] | None = None
    dates: Literal["day-first", "month-first"] | None = None
    header: int | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    number: Sequence[str] = ()
    category: Sequence[str] = ()
    keep_case: bool = False

    def without_columns(self) -> "ReadOptions":
        """For a second file, which takes its columns' kinds from the first and need not have them all."""
        return replace(self, number=(), category=())
