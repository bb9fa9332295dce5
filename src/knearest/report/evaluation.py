"""Fitting on some rows and scoring on others. Tuning happens inside each fit, so it never sees the scored rows."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import polars as pl

from knearest.files.options import ReadOptions, TableError
from knearest.files.origin import template_of
from knearest.files.read import read_table
from knearest.files.text import counted, listing
from knearest.files.training import Training, rows_with_target
from knearest.model.table_model import TableModel
from knearest.report.folds import assign_folds
from knearest.report.scores import ClassScores, NumberScores, score, trivial_guess
from knearest.tuning.settings import Settings

FOLDS = 5
ENOUGH_ROWS = 50_000  # by default no further fold is fitted once this many rows are scored: the interval is narrow


@dataclass(frozen=True)
class Evaluation:
    scores: ClassScores | NumberScores
    rows: int
    method: str
    k: list[int]  # of each model that was fitted
    notes: list[str]


def by_folds(
    training: Training, settings: Settings, n_folds: int | None, seed: int, advance: Callable[[float], None]
) -> Evaluation:
    """Cross-validation, with folds that keep each class's share, or each of the training's groups whole."""
    true, groups = training.target.to_numpy(), _group_numbers(training.groups)
    count = _fold_count(n_folds, len(true), groups)
    folds = assign_folds(count, training.target.rank("dense").to_numpy(), groups, seed)
    sizes = np.bincount(folds)
    if isinstance(k := settings.n_neighbors, int) and k > (fewest := len(true) - sizes.max()):
        raise TableError(f"--k is {k}, but a fold leaves {fewest} rows to learn from. Lower it.")
    used = count
    if not n_folds and groups is None:
        used = min(count, int(np.searchsorted(sizes.cumsum(), ENOUGH_ROWS)) + 1)
    predicted, baseline, ks = np.empty_like(true), np.empty_like(true), []
    for fold in range(used):
        unseen = folds == fold
        predicted[unseen] = baseline[unseen] = trivial_guess(true[~unseen], training.task)
        # A fold may take away all rows but one class's, which leaves nothing to learn.
        if training.target.filter(~unseen).n_unique() > 1 or training.target.n_unique() == 1:
            model = training.fit(settings, ~unseen)
            predicted[unseen] = model.predict(training.features.filter(unseen)).values
            ks.append(model.n_neighbors)
        advance((fold + 1) / used)
    kept = folds < used
    method = f"{count} folds" if used == count else f"{used} of {count} folds"
    if training.groups is not None:
        method += f" that keep each {training.groups.name!r} whole"
    scores = score(training.task, true[kept], predicted[kept], baseline[kept], groups)
    return Evaluation(scores, int(kept.sum()), method, ks, caveats(training) if groups is None else [])


def _fold_count(asked: int | None, n_rows: int, groups: np.ndarray | None) -> int:
    units, unit = (n_rows, "row") if groups is None else (int(groups.max()) + 1, "group")
    count = asked or max(2, min(FOLDS, units))
    if count > units:
        cure = "Give a smaller --folds." if units > 1 else f"Add {unit}s, or give --test."
        raise TableError(f"{counted(units, unit)} cannot be split into {count} folds. {cure}")
    return count


def on_test_file(training: Training, settings: Settings, path: Path, options: ReadOptions) -> Evaluation:
    """Fits on all training rows, and scores on another file's, which is read like the training file."""
    model, name = training.fit(settings), training.target.name
    test = read_table(path, options.for_second_file(), like=template_of(model, with_target=True))
    rows = test.frame.filter(rows_with_target(test, test.frame[name]))
    if not rows.height:
        raise TableError(f"Column {name!r} of {test.source.name} is empty, so there is nothing to score.")
    true = rows[name].cast(training.target.dtype)
    if training.task == "classification" and (new := sorted(set(true.unique()) - set(training.target.unique()))):
        test.notes.append(f"No training row has the label {listing(new)}, so those test rows count as mistakes.")
    baseline = trivial_guess(training.target.to_numpy(), training.task)
    scores = score(training.task, true.to_numpy(), model.predict(rows.drop(name)).values, baseline)
    return Evaluation(scores, rows.height, f"the file {test.source.name}", [model.n_neighbors], test.notes)


def held_out_scores(model: TableModel) -> tuple[ClassScores | NumberScores | None, int]:
    """The scores of a fitted model's own held-out predictions (None if it has too few rows), and their number."""
    held = model.held_out()
    if held is None or len(held.rows) < 2:
        return None, 0
    return score(model.task, held.targets, held.values, trivial_guess(model.targets, model.task)), len(held.rows)


def _group_numbers(groups: pl.Series | None) -> np.ndarray | None:
    """Groups numbered from 0. The rows without one might belong together, so they are one group."""
    if groups is None:
        return None
    return np.unique(groups.cast(pl.String).rank("dense").fill_null(0).to_numpy(), return_inverse=True)[1]


def caveats(training: Training) -> list[str]:
    """Reasons why a score on rows held out at random may flatter the model."""
    rows, notes = training.features.with_columns(training.target), []
    if (repeats := rows.height - rows.hash_rows().n_unique()) >= 0.1 * rows.height:
        notes.append(f"{counted(repeats, 'row')} repeat another exactly. If they are copies, they flatter the score.")
    if dates := [column.name for column in training.columns if column.kind == "date"]:
        notes.append(
            f"The score mixes early and late values of {dates[0]!r}. To score a forecast, give later rows to "
            "`evaluate --test`."
        )
    return notes
