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
    """The `k` rows of `known` that are nearest to each query. `keep` are the columns to show, of either table."""

    def __init__(self, known: Table, k: int, keep: Sequence[str], metric: str, scale: str) -> None:
        self.known, self.k, self.keep = known, k, keep
        self.similar = SimilarRows(known.frame, metric=metric, scale=scale)
        tell_left_out(self.similar.columns)

    def within_table(self) -> Iterator[pl.DataFrame]:
        return self._lines(self.known)

    def for_file(self, path: str, reading: ReadOptions, advance: Callable[[float], None]) -> Iterator[pl.DataFrame]:
        used = self.known.frame[[column.name for column in self.similar.columns if column.used]]
        like, warnings = Template(used, self.known.style, remedy=" Or leave it out with --ignore."), Warnings()
        for block in stream_table(path, reading.for_second_file(), like=like):
            warnings.add(block, self.similar.warnings(block.frame))
            yield from self._lines(block)
            advance(block.source.share_read)
        warnings.close()
        tell_all("note", block.notes)

    def _lines(self, queries: Table) -> Iterator[pl.DataFrame]:
        query_cells, neighbor_cells = self._shown(queries.cells)
        distances, rows = map(np.ravel, self.similar.search(None if queries is self.known else queries.frame, self.k))
        step = max(1, OUTPUT_CELLS // (len(query_cells) + len(neighbor_cells) + 4))
        for start in range(0, len(rows), step):
            lines = np.arange(start, min(start + step, len(rows)))
            asked, ranks = np.divmod(lines, self.k)
            nearest = rows[lines]
            numbers = {"row": queries.start + asked + 1, "rank": ranks + 1, "neighbor": nearest + 1}
            cells = [it[asked] for it in query_cells] + [it[nearest] for it in neighbor_cells]
            yield pl.DataFrame({**numbers, "distance": distances[lines]}).hstack(cells)

    def _shown(self, queries: pl.DataFrame) -> tuple[list[pl.Series], list[pl.Series]]:
        """The columns to show of a query, and of a neighbour: all of the latter's, unless some are named."""
        known = self.known.cells
        shared = match_names(known.columns, queries.columns).values()
        names = known.columns + [name for name in queries.columns if name not in shared]
        kept = find_names(self.keep, names, self.known.source.name)
        return (
            [queries[name].alias(f"row_{name}") for name in match_names(kept, queries.columns).values()],
            [known[name].alias(f"neighbor_{name}") for name in [it for it in kept if it in known] or known.columns],
        )
