"""What a user can say about a file, and the error for a file that cannot be read without it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

Mark = Literal["point", "comma"]
Order = Literal["day-first", "month-first"]


class TableError(ValueError):
    """A table cannot be read or written. The message names the cause and the cure."""


@dataclass(frozen=True)
class ReadOptions:
    """Overrides for what is otherwise found from the file. Each is the command's option of the same name."""

    encoding: str | None = None
    separator: str | None = None
    decimal: Mark | None = None
    dates: Order | None = None
    header: int | None = None
    footer: int | None = None
    sheet: str | None = None
    missing: Sequence[str] = ()
    number: Sequence[str] = ()
    category: Sequence[str] = ()
    keep_case: bool = False

    def for_second_file(self) -> "ReadOptions":
        """A second file takes its columns' kinds from the first, need not have them all, and has its own length."""
        return replace(self, number=(), category=(), footer=None if self.footer else self.footer)
