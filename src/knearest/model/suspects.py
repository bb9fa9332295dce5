"""Finds the training rows whose targets their neighbours contradict."""

from numbers import Integral

import numpy as np

from knearest.model.ensemble import Ensemble
from knearest.model.results import Suspects
from knearest.model.training import Training

SUSPECT_ERRORS = 3.0  # a regression's target is suspect this many typical errors from what its neighbours give


def find_suspects(ensemble: Ensemble, training: Training, count: int | None, threads: int) -> Suspects:
    """The rows that are contradicted; or the `count` most suspect, contradicted or not."""
    if count is not None and not (isinstance(count, Integral) and count >= 0):
        raise ValueError(f"count is {count!r}; give a number of rows, or None for all that are contradicted.")
    given, classify = training.examples.targets, bool(training.examples.n_classes)
    expected, scores = np.empty_like(given), np.empty(len(given))
    for chunk, verdict in ensemble.verdicts(None, threads):
        expected[chunk] = verdict.values
        if classify:
            own = np.arange(len(verdict.votes)), given[chunk]
            own_votes = verdict.votes[own]
            verdict.votes[own] = 0
            scores[chunk] = verdict.votes.max(axis=1) - own_votes
        else:
            scores[chunk] = np.abs(verdict.values - given[chunk]) / ensemble.recipe.typical_error
    order = np.argsort(-scores, kind="stable")
    contradicted = expected != given if classify else scores > SUSPECT_ERRORS
    order = order[contradicted[order]] if count is None else order[:count]
    return Suspects(training.rows[order], training.spell(given[order]), training.spell(expected[order]), scores[order])
