"""Decides everything that the user left at "auto"."""

from functools import partial
from typing import Any

import numpy as np

from knearest.compiled.threads import one_blas_thread, run_tasks
from knearest.tables.distribution import Distribution
from knearest.tables.space import Space
from knearest.tables.textbook import SCALES, textbook_embedding
from knearest.tuning import blend
from knearest.tuning.examples import Examples
from knearest.tuning.features import Features
from knearest.tuning.learned import PLANS, Candidate, learn_view
from knearest.tuning.recipe import Recipe, View
from knearest.tuning.settings import Settings
from knearest.tuning.trial import Trial, plan_trial
from knearest.tuning.votes import Choice, choose_vote

MOST_COORDINATES = 60_000_000  # in all views together; a table so large keeps fewer axes, and then fewer views
SPARE_AXES = 6  # beyond one a field, which a view may always keep
WILD_TARGETS = 0.02  # at most this part of the targets, at either end, may be taken for mistakes while tuning
FAR_QUANTILE, FAR_FACTOR = 0.99, 2.0


def tune(everything: Examples, settings: Settings, threads: int) -> Recipe:
    """The recipe for these examples. It is the same for any number of threads."""
    if not everything.n_classes and settings.metric == "auto":  # a few wild targets would decide every squared error
        tame = Distribution.of(everything.targets, everything.weights).fenced(WILD_TARGETS).values
        everything = everything._replace(targets=everything.targets.clip(tame[0], tame[-1]))
    trial = plan_trial(everything, settings)
    with one_blas_thread("scipy.optimize"):
        makers = (
            _learned_makers(trial, everything, settings, threads)
            if trial.learns
            else _textbook_makers(everything, settings)
        )
        tried: list[Any] = [None] * len(makers)

        def attempt(place: int) -> None:
            candidate = makers[place]()
            tried[place] = candidate, _choose(trial, candidate, max(1, threads // len(makers)))

        run_tasks(attempt, range(len(makers)), threads)
        return _recipe(trial, tried, everything.n_rows)


def _learned_makers(trial: Trial, everything: Examples, settings: Settings, threads: int) -> list[partial[Candidate]]:
    features = Features(
        trial.examples, trial.n_anchors, everything._replace(weights=everything.weights / trial.weight_unit)
    )
    plans = [plan for plan in PLANS if plan.sampled(everything)]
    widest = max(MOST_COORDINATES // (everything.n_rows * len(plans)), len(everything.n_levels) + SPARE_AXES)
    each = max(1, threads // len(plans))
    return [partial(learn_view, features, settings.scale, plan, seed, widest, each) for seed, plan in enumerate(plans)]


def _textbook_makers(examples: Examples, settings: Settings) -> list[partial[Candidate]]:
    metric = "manhattan" if settings.metric == "auto" else settings.metric

    def make(scale: str) -> Candidate:
        embedding = textbook_embedding(examples.matrix, examples.weights, examples.n_levels, metric, scale)
        return Candidate("textbook", Space(embedding, metric), scale)

    if settings.scale != "auto":
        return [partial(make, settings.scale)]
    only = ("minmax",) if metric == "gower" else ("standard",) if all(examples.n_levels) else None
    return [partial(make, scale) for scale in only or SCALES]


def _choose(trial: Trial, candidate: Candidate, threads: int) -> Choice:
    matrix = trial.examples.matrix
    index = candidate.space.build_index(matrix, threads)
    queries = index.data[: trial.n_anchors] if candidate.queries is None else candidate.queries
    if candidate.trend is None or candidate.trends is None:
        return choose_vote(trial, index, queries, (np.zeros(len(matrix)), np.zeros(trial.n_anchors)))
    return choose_vote(trial, index, queries, (candidate.trend.dense(matrix)[:, 0], candidate.trends))


def _recipe(trial: Trial, tried: list[tuple[Candidate, Choice]], n_rows: int) -> Recipe:
    candidates, choices = zip(*tried, strict=True)
    anchors = trial.examples.take(choices[0].anchors)
    misses = np.array([choice.predictions for choice in choices])
    if anchors.n_classes:
        misses[:, np.arange(anchors.n_rows), anchors.targets] -= 1
    else:
        misses = np.nan_to_num(misses - anchors.targets[:, None])

    if candidates[0].space.learned:
        affordable = MOST_COORDINATES // (n_rows * max(each.space.embedding.width for each in candidates))
        shares = blend.view_shares(misses, anchors.votes, max(1, affordable))
    else:
        shares = np.eye(len(tried))[np.argmin([choice.scores.best_loss for choice in choices])]
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    views = []
    for place in order:
        (name, space, scale, _, trend, _), (scores, boost, *_) = tried[place]
        views.append(View(name, space, scale, scores.best_k, scores.best_weights, boost, float(shares[place]), trend))

    blended, first = np.tensordot(shares, misses, 1), choices[order[0]]
    smoothing = typical_error = 0.0
    if anchors.n_classes:
        true_shares = np.maximum(blended[np.arange(anchors.n_rows), anchors.targets] + 1, 0)
        smoothing = blend.smoothing(true_shares, anchors.votes, anchors.n_classes)
    else:
        typical_error = float(np.sqrt(np.average(np.square(blended[:, 0]), weights=anchors.weights)))
        typical_error = max(typical_error, 1e-12 * float(np.abs(anchors.targets).max()), 1e-300)
    apart = first.nearest[first.nearest > 0]
    far_distance = FAR_FACTOR * float(np.quantile(apart, FAR_QUANTILE, method="higher")) if len(apart) else 0.0
    return Recipe(views, first.scores, trial.weight_unit, smoothing, typical_error, far_distance)
