"""The lines that `neighbors` writes: one for each query and each of its neighbours."""

from collections.abc import Callable, Iterator, Sequence

import numpy as np
import polars as pl

from knearest.cli.remarks import Warnings, tell_left_out
from knearest.cli.terminal import tell_all
from knearest.files.names import find_names, match_names
from knearest.files.options import ReadOptions
from knearest.files.read import Table, stream_table
from knearest.files.template import Template
from knearest.model.similar import SimilarRows

OUTPUT_CELLS = 4_000_000  # how much of the output is put together at a time


class Pairs:
    """The `k` rows of `known` that are nearest to each query. `keep` are the columns to show, if not all."""

    def __init__(self, known: Table, k: int, keep: Sequence[str], metric: str, scale: str) -> None:
        self.known, self.k = known, k
        self.kept = find_names(keep, known.cells.columns, known.source.name)
        self.cells = known.cells[self.kept or known.cells.columns].rename(lambda name: f"neighbor_{name}")
        self.similar = SimilarRows(known.frame, metric=metric, scale=scale)
        tell_left_out(self.similar.columns)

    def within_table(self) -> Iterator[pl.DataFrame]:
        return self._lines(self.known, *self.similar.search(None, self.k))

    def for_file(self, path: str, reading: ReadOptions, advance: Callable[[float], None]) -> Iterator[pl.DataFrame]:
        used = self.known.frame[[column.name for column in self.similar.columns if column.used]]
        like, warnings = Template(used, self.known.style, remedy=" Or leave it out with --ignore."), Warnings()
        for block in stream_table(path, reading.for_second_file(), like=like):
            warnings.add(block, self.similar.warnings(block.frame))
            yield from self._lines(block, *self.similar.search(block.frame, self.k))
            advance(block.source.share_read)
        warnings.close()
        tell_all("note", block.notes)

    def _lines(self, queries: Table, distances: np.ndarray, rows: np.ndarray) -> Iterator[pl.DataFrame]:
        own = [queries.cells[it].alias(f"row_{it}") for it in match_names(self.kept, queries.cells.columns).values()]
        distances, rows = distances.ravel(), rows.ravel()
        step = max(1, OUTPUT_CELLS // (self.cells.width + 4))
        for start in range(0, len(rows), step):
            lines = np.arange(start, min(start + step, len(rows)))
            asked, ranks = np.divmod(lines, self.k)
            numbers = {"row": queries.start + asked + 1, "rank": ranks + 1, "neighbor": rows[lines] + 1}
            pairs = pl.DataFrame({**numbers, "distance": distances[lines]})
            yield pairs.with_columns(*(column[asked] for column in own), *self.cells[rows[lines]])
