"""`TableModel`: a tuned kNN model of a raw table. The command uses it directly, and the AutoKNN classes wrap it."""

import math
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from knearest.compiled.threads import thread_count
from knearest.model import explanations, uncertainty
from knearest.model.decisions import decisions
from knearest.model.ensemble import Ensemble
from knearest.model.results import Decision, Explanation, HeldOut, Predictions, Suspects
from knearest.model.training import Training
from knearest.tables.columns import Table, read_table
from knearest.tables.kinds import ColumnInfo
from knearest.tuning.recipe import Recipe
from knearest.tuning.scores import KScores
from knearest.tuning.search import tune
from knearest.tuning.settings import Settings

if TYPE_CHECKING:
    import polars as pl

    from knearest.storage.container import FilePath

SUSPECT_ERRORS = 3.0  # a regression's target is suspect this many typical errors from what its neighbours give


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
        self._limits = explanations.usual_limits(training.schema, training.examples.matrix)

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
        return "regression" if self.classes is None else "classification"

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
        return dict(zip(self._used_names, weights.tolist(), strict=True))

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
        queries = read_table(table)
        return self._predict(queries, self.training.schema.encode(queries), probabilities, coverage)[0]

    def explain(self, table: Any) -> list[Explanation]:
        """For each row of `table`, the training rows that made its prediction."""
        queries, training = read_table(table), self.training
        matrix = training.schema.encode(queries)
        predictions, votes = self._predict(queries, matrix, True, None, keep_votes=True)
        accounts = explanations.accounts(self._ensemble, training.schema, matrix) if len(matrix) else ()
        found = []
        for query, (account, prediction) in enumerate(zip(accounts, predictions.values.tolist(), strict=True)):
            order = np.lexsort((training.rows[account.rows], account.distances, -account.shares))
            rows = training.rows[account.rows[order]]
            found.append(
                Explanation(
                    prediction,
                    self._by_class(votes, query),
                    self._by_class(predictions.probabilities, query),
                    rows,
                    self.training_rows(rows),
                    training.target.spell(training.target.values[rows]),
                    account.distances[order],
                    account.shares[order],
                    account.adjustment,
                    self._used_names,
                    account.parts[order],
                    bool(predictions.far[query]),
                    [warning for warning in predictions.warnings if warning.row == query],
                )
            )
        return found

    def suspect_labels(self, count: int | None = None) -> Suspects:
        """The rows that their neighbours contradict; or the `count` most suspect, contradicted or not."""
        if count is not None and count < 0:
            raise ValueError(f"count is {count}; give a number of rows, or None for all that are contradicted.")
        training = self.training
        targets = training.examples.targets
        expected, scores = np.empty_like(targets), np.empty(len(targets))
        for chunk, verdict in self._ensemble.verdicts(None, thread_count(self.n_jobs)):
            expected[chunk] = verdict.values
            if self.classes is None:
                scores[chunk] = np.abs(verdict.values - targets[chunk]) / self.recipe.typical_error
            else:
                own = np.arange(len(verdict.votes)), targets[chunk]
                own_votes, verdict.votes[own] = verdict.votes[own], 0
                scores[chunk] = verdict.votes.max(axis=1) - own_votes
        order = np.argsort(-scores, kind="stable")
        contradicted = scores > SUSPECT_ERRORS if self.classes is None else expected != targets
        order = order[contradicted[order]] if count is None else order[:count]
        return Suspects(
            training.rows[order], training.spell(targets[order]), training.spell(expected[order]), scores[order]
        )

    def held_out(self) -> HeldOut:
        """Predictions for up to a few thousand training rows, by refits that never saw them, and their score."""
        training, calibration = self.training, self.calibration
        order = np.argsort(training.rows[calibration.rows])
        held = training.examples.take(calibration.rows)
        if self.classes is None:
            score = math.sqrt(np.average(np.square(calibration.values - held.targets), weights=held.weights))
        else:
            score = float(np.average(calibration.values == held.targets, weights=held.weights))
        return HeldOut(
            training.rows[calibration.rows[order]],
            training.spell(held.targets[order]),
            training.spell(calibration.values[order]),
            None if self.classes is None else training.by_label(calibration.probabilities[order]),
            score,
        )

    def save(self, path: "FilePath") -> None:
        """Write the model, which includes its training rows, to one file. See docs/model-files.md."""
        from knearest.model.writing import save_model

        save_model(path, self.training, self.recipe, self.calibration, self.extra)

    @property
    def _used_names(self) -> list[str]:
        return [self.training.schema.infos[place].name for place in self.training.schema.used]

    def _by_class(self, table: np.ndarray | None, row: int) -> dict[Any, float] | None:
        if table is None or self.classes is None:
            return None
        return dict(zip(self.classes.tolist(), table[row].tolist(), strict=True))

    def _threshold(self, coverage: float) -> float:
        threshold = self.calibration.threshold(self.training.examples.weights, coverage)
        if threshold == np.inf and self.classes is None:
            held = len(self.calibration.rows)
            raise ValueError(
                f"{held:,} held-out rows are too few for intervals with a coverage of {coverage}; "
                f"ask for {math.floor(1e4 * held / (held + 1)) / 1e4} at most, or fit on more rows."
            )
        return threshold

    def _predict(
        self, queries: Table, matrix: np.ndarray, probabilities: bool, coverage: float | None, keep_votes: bool = False
    ) -> tuple[Predictions, np.ndarray | None]:
        training, ensemble, count = self.training, self._ensemble, len(matrix)
        n_classes = training.examples.n_classes
        threshold = None if coverage is None else self._threshold(coverage)
        values, far = np.empty(count, training.examples.targets.dtype), np.empty(count, bool)
        votes = np.empty((count, n_classes)) if n_classes and keep_votes else None
        chances = np.empty((count, n_classes)) if n_classes and probabilities else None
        sets = np.empty((count, n_classes), bool) if n_classes and threshold is not None else None
        intervals = np.empty((count, 2)) if not n_classes and threshold is not None else None

        for chunk, verdict in ensemble.verdicts(matrix, thread_count(self.n_jobs)):
            values[chunk], far[chunk] = verdict.values, verdict.nearest > self.recipe.far_distance
            if votes is not None:
                votes[chunk] = training.by_label(verdict.votes)
            if chances is not None:
                chances[chunk] = training.by_label(ensemble.probabilities(verdict))
            if sets is not None and threshold is not None:
                sets[chunk] = training.by_label(uncertainty.prediction_sets(ensemble.probabilities(verdict), threshold))
            if intervals is not None and threshold is not None:
                intervals[chunk] = uncertainty.intervals(ensemble, verdict, threshold)

        cells = explanations.far_cells(training.schema, self._limits, queries, matrix)
        named = np.array([cell.row for cell in cells], np.intp)
        cells += explanations.far_rows(ensemble, training.schema, queries, matrix, np.setdiff1d(far.nonzero(), named))
        far[named] = True
        warnings = sorted(training.schema.unseen(queries) + cells, key=lambda warning: warning.row)
        return Predictions(training.spell(values), chances, sets, intervals, far, warnings), votes
