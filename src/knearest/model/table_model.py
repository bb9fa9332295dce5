"""`TableModel`: a tuned kNN model of a raw table. The command uses it directly, and the AutoKNN classes wrap it."""

from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from knearest.compiled.threads import thread_count
from knearest.model import explanations, novelty, uncertainty
from knearest.model.decisions import decisions
from knearest.model.ensemble import Ensemble
from knearest.model.results import Decision, Explanation, HeldOut, Predictions, Suspects
from knearest.model.suspects import find_suspects
from knearest.model.training import Training
from knearest.model.writing import save_model
from knearest.storage.container import FilePath
from knearest.tables.kinds import ColumnInfo
from knearest.tables.schema import Encoded
from knearest.tuning.recipe import Recipe
from knearest.tuning.scores import KScores
from knearest.tuning.search import tune
from knearest.tuning.settings import Settings

if TYPE_CHECKING:
    import polars as pl


class TableModel:
    """Make one with `fit`, or with `knearest.model.file.load_model`.

    >>> model = TableModel.fit([[1.0], [2.0], [8.0], [9.0]], ["low", "low", "high", "high"], "classification")
    >>> model.predict([[7.5]]).values.tolist()
    ['high']
    """

    def __init__(self, training: Training, recipe: Recipe, n_jobs: int | None = None) -> None:
        self.training, self.recipe, self.n_jobs = training, recipe, n_jobs
        self.extra: dict[str, Any] = {}  # plain JSON for the caller's own use; it is saved with the model
        self._ensemble = Ensemble(recipe, training.examples, thread_count(n_jobs))
        self._usual = novelty.Usual(training.schema, training.examples.matrix)

    @classmethod
    def fit(
        cls,
        table: Any,
        target: Any,
        task: str,
        settings: Settings | None = None,
        sample_weight: Any = None,
        n_jobs: int | None = None,
    ) -> "TableModel":
        """`table` is pandas, Polars or an array, without the target. `task` is "classification" or "regression"."""
        training = Training.read(table, target, task, settings or Settings(), sample_weight)
        return cls(training, tune(training.examples, training.settings, thread_count(n_jobs)), n_jobs)

    @property
    def task(self) -> str:
        return self.training.target.task

    @property
    def settings(self) -> Settings:
        return self.training.settings

    @property
    def target_name(self) -> str:
        return self.training.target.name

    @property
    def classes(self) -> np.ndarray | None:
        return self.training.target.classes

    @property
    def targets(self) -> np.ndarray:
        return self.training.target.spell(self.training.target.values).copy()

    @property
    def n_rows(self) -> int:
        return len(self.training.target.values)

    @property
    def columns(self) -> list[ColumnInfo]:
        return list(self.training.schema.infos)

    @property
    def n_neighbors(self) -> int:
        return self.recipe.views[0].k

    @property
    def metric(self) -> str:
        space = self.recipe.views[0].space
        return "learned" if space.learned else space.metric

    @property
    def weights(self) -> str:
        return self.recipe.views[0].weights

    @property
    def scale(self) -> str:
        return self.recipe.views[0].scale

    @property
    def scoring(self) -> str:
        return self.recipe.scores.scoring

    @property
    def scores_by_k(self) -> KScores:
        """The first view's leave-one-out scores. Tuning has seen these rows: `held_out` gives an honest score."""
        return self.recipe.scores

    @cached_property
    def column_weights(self) -> dict[str, float]:
        """Each used column's share of the distance between two random training rows."""
        weights = explanations.column_weights(self._ensemble, self.training.schema)
        return dict(zip(self.training.schema.used_names, weights.tolist(), strict=True))

    @cached_property
    def calibration(self) -> uncertainty.Calibration:
        """Takes up to ten more fits, on first use."""
        return uncertainty.calibrate(self.training.examples, self.settings, thread_count(self.n_jobs))

    def decisions(self) -> list[Decision]:
        """What was decided, and why, in sentences."""
        return decisions(self.training, self.recipe, self.column_weights)

    def training_rows(self, rows: Any = None) -> "pl.DataFrame":
        """The training table, or some of its rows, as given: with the columns left out, and without the target."""
        table = self.training.schema.table
        return (table if rows is None else table.take(np.asarray(rows, np.intp))).to_polars()

    def predict(self, table: Any, probabilities: bool = False, coverage: float | None = None) -> Predictions:
        """Everything about each row of `table`, from one search. `coverage` asks for sets or intervals."""
        return self._predict(self.training.schema.encode(table), probabilities, coverage)[0]

    def explain(self, table: Any) -> list[Explanation]:
        """For each row of `table`, the training rows that made its prediction."""
        queries = self.training.schema.encode(table)
        predictions, votes = self._predict(queries, True, None, keep_votes=True)
        return explanations.explain(self._ensemble, self.training, queries.matrix, predictions, votes)

    def suspect_labels(self, count: int | None = None) -> Suspects:
        """The rows that their neighbours contradict; or the `count` most suspect, contradicted or not."""
        return find_suspects(self._ensemble, self.training, count, thread_count(self.n_jobs))

    def held_out(self) -> HeldOut:
        """Predictions for up to a few thousand training rows, by refits that never saw them, and their score."""
        return uncertainty.held_out(self.training, self.calibration)

    def save(self, path: FilePath) -> None:
        """Write the model, which includes its training rows, to one file. See docs/model-files.md."""
        save_model(path, self.training, self.recipe, self.calibration, self.extra)

    def _predict(
        self, queries: Encoded, probabilities: bool, coverage: float | None, keep_votes: bool = False
    ) -> tuple[Predictions, np.ndarray | None]:
        training, ensemble, count = self.training, self._ensemble, len(queries.matrix)
        examples, n_classes, threshold = training.examples, training.examples.n_classes, np.nan
        values, far = np.empty(count, examples.targets.dtype), np.empty(count, bool)
        votes = np.empty((count, n_classes)) if n_classes and keep_votes else None
        chances = np.empty((count, n_classes)) if n_classes and probabilities else None
        sets = intervals = None
        if coverage is not None:
            uncertainty.check_coverage(coverage)  # before the wait for a calibration
            threshold = self.calibration.threshold(examples, coverage)
            sets, intervals = (np.empty((count, n_classes), bool), None) if n_classes else (None, np.empty((count, 2)))

        for chunk, verdict in ensemble.verdicts(queries.matrix, thread_count(self.n_jobs)):
            values[chunk], far[chunk] = verdict.values, verdict.nearest > self.recipe.far_distance
            if votes is not None:
                votes[chunk] = training.by_label(verdict.votes)
            if chances is not None:
                chances[chunk] = training.by_label(ensemble.probabilities(verdict))
            if sets is not None:
                sets[chunk] = training.by_label(uncertainty.prediction_sets(ensemble.probabilities(verdict), threshold))
            if intervals is not None:
                intervals[chunk] = uncertainty.intervals(ensemble, verdict, threshold)

        far_cells, named = self._usual.far_cells(queries), np.zeros(count, bool)
        named[[cell.row for cell in far_cells]] = True
        far_rows = novelty.far_rows(ensemble, training.schema, queries, np.flatnonzero(far & ~named))
        warnings = novelty.by_row(self._usual.unseen_cells(queries) + far_cells + far_rows)
        return Predictions(training.spell(values), chances, sets, intervals, far | named, warnings), votes
