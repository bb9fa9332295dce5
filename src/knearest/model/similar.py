"""Finds similar rows in a table that has no target."""

from typing import Any

import numpy as np

from knearest.compiled.threads import thread_count
from knearest.model.explanations import column_parts
from knearest.model.novelty import Usual, by_row
from knearest.tables.fields import CellWarning
from knearest.tables.reading import read_table
from knearest.tables.schema import Schema
from knearest.tables.space import Space
from knearest.tables.textbook import textbook_embedding
from knearest.tuning.settings import Settings


class SimilarRows:
    """Exact search among the rows of a raw pandas or Polars table, or of an array.

    Args:
        metric: "gower", "euclidean", "manhattan", "chebyshev" or "cosine".
        scale: "none", "standard", "minmax", "robust" or "quantile". By default min-max for Gower, else standard.

    >>> SimilarRows([[-4], [-3], [0]]).search([[-4]], k=3)[0].tolist()
    [[0.0, 0.25, 1.0]]
    """

    def __init__(self, table: Any, metric: str = "gower", scale: str = "auto", n_jobs: int | None = None) -> None:
        settings, rows = Settings(metric=metric, scale=scale).checked("regression"), read_table(table)
        self.metric = "gower" if settings.metric == "auto" else settings.metric
        self.scale = {"auto": "minmax" if self.metric == "gower" else "standard"}.get(settings.scale, settings.scale)
        self._schema = Schema.learn(rows, textbook=True)
        self.columns = self._schema.infos
        matrix = self._schema.encode(rows).matrix
        embedding = textbook_embedding(matrix, np.ones(len(matrix)), self._schema.n_levels, self.metric, self.scale)
        self._space, self._usual = Space(embedding, self.metric), Usual(self._schema, matrix)
        self._index = self._space.build_index(matrix, thread_count(n_jobs))

    def search(self, queries: Any = None, k: int = 10) -> tuple[np.ndarray, np.ndarray]:
        """`(distances, rows)`, each (queries, k). With no queries, every row's neighbours, itself left out."""
        if queries is None:
            return self._index.search(None, k)
        return self._index.search(self._space.coordinates(self._schema.encode(queries).matrix), k)

    def parts(self, queries: Any, rows: Any) -> np.ndarray:
        """Each used column's part in the distance of each query from the row beside it: (queries, columns)."""
        schema = self._schema
        theirs = schema.encode(schema.table.take(np.asarray(rows, np.intp))).matrix
        return column_parts(self._space, schema, schema.encode(queries).matrix, theirs)

    def warnings(self, queries: Any) -> list[CellWarning]:
        """The cells of `queries` with an unseen category, or a value far outside the table's range."""
        encoded = self._schema.encode(queries)
        return by_row(self._usual.unseen_cells(encoded) + self._usual.far_cells(encoded))
