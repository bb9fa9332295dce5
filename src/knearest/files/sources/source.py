"""What every kind of file offers."""

from collections.abc import Iterator

import polars as pl


class Source:
    """An open file."""

    description = ""  # how it is written, in a few words
    separator: str | None = None  # of delimited text
    typed = False  # whether it knows its columns' names and types

    def __init__(self, name: str, share_read: float = 0) -> None:
        self.name = name
        self.share_read = share_read  # how far reading has come, from 0 to 1
        self.notes: list[str] = []  # what any step of reading skipped or assumed

    def blocks(self) -> Iterator[pl.DataFrame]:
        """Its rows, some at a time: in named columns if it is `typed`, and otherwise as grids."""
        raise NotImplementedError
