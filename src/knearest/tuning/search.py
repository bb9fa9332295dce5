"""Decides everything that the user left at "auto"."""

import math
from functools import partial
from typing import Any

import numpy as np

from knearest.compiled.threads import run_tasks
from knearest.tables.distribution import Distribution
from knearest.tables.space import Space
from knearest.tables.textbook import SCALES, textbook_embedding
from knearest.tuning import blend
from knearest.tuning.blas import one_blas_thread
from knearest.tuning.examples import Examples
from knearest.tuning.features import Features
from knearest.tuning.learned import PLANS, Candidate, learn_view
from knearest.tuning.recipe import Recipe, View
from knearest.tuning.settings import SCORINGS, Settings
from knearest.tuning.votes import Choice, Trial, choose_vote
from knearest.voting.weightings import WEIGHTINGS

# Tuning looks at a sample, so its time stops growing with the table. Prediction uses every row.
MOST_ROWS, MOST_VALUES, MOST_ANCHORS = 30_000, 4_000_000, 3000
MOST_COORDINATES = 60_000_000  # in all views together; a table so large keeps fewer axes, and then fewer views
SPARE_AXES = 6  # beyond one a field, which a view may always keep
FEWEST_POINTS = 8  # with fewer distinct rows there is nothing to learn a metric from
LEARNED_KS, LEARNED_WEIGHTINGS = (3, 6, 12, 24, 48, 96), ("exponential", "tapered")
TEXTBOOK_KS = (1, 2, 3, 4, 5, 7, 9, 11, 15, 21, 31, 45, 65, 95)
WILD_TARGETS = 0.02  # at most this part of the targets, at either end, may be taken for mistakes while tuning
FAR_QUANTILE, FAR_FACTOR = 0.99, 2.0


def tune(everything: Examples, settings: Settings, threads: int) -> Recipe:
    """The recipe for these examples. It is the same for any number of threads."""
    most = max(MOST_ANCHORS, min(MOST_ROWS, MOST_VALUES // len(everything.n_levels)))
    if not everything.n_classes and settings.metric == "auto":  # a few wild targets would decide every squared error
        tame = Distribution.of(everything.targets, everything.weights).fenced(WILD_TARGETS).values
        everything = everything._replace(targets=everything.targets.clip(tame[0], tame[-1]))
    trial, weight_unit = _trial(everything, settings, most)
    with one_blas_thread():
        if trial.learns:
            whole = everything._replace(weights=everything.weights / weight_unit)
            features, each = Features(trial.examples, trial.n_anchors, whole), max(1, threads // len(PLANS))
            widest = max(MOST_COORDINATES // (everything.n_rows * len(PLANS)), len(everything.n_levels) + SPARE_AXES)
            makers = [
                partial(learn_view, features, settings.scale, plan, seed, widest, each)
                for seed, plan in enumerate(PLANS)
            ]
        else:
            makers = _textbook_makers(everything, settings)
        tried: list[Any] = [None] * len(makers)

        def attempt(place: int) -> None:
            candidate = makers[place]()
            tried[place] = candidate, _choose(trial, candidate, max(1, threads // len(makers)))

        run_tasks(attempt, range(len(makers)), threads)
        return _recipe(trial, tried, weight_unit, everything.n_rows)


def _trial(everything: Examples, settings: Settings, most: int) -> tuple[Trial, float]:
    counted = bool((everything.weights == np.floor(everything.weights)).all())
    examples = everything.merged(most) if counted else everything.sample(most)
    point_masses = np.bincount(np.unique(examples.points, return_inverse=True)[1], examples.weights)
    typical = float(np.quantile(point_masses, 0.5, method="lower"))
    # Weights may come in any unit, unless k is given as a number: then they count rows.
    weight_unit = 1.0 if isinstance(settings.n_neighbors, int) else min(typical, 1.0)
    examples = examples._replace(weights=examples.weights / weight_unit)

    learns = settings.metric == "auto" and len(point_masses) >= FEWEST_POINTS
    weightings = LEARNED_WEIGHTINGS if learns else tuple(WEIGHTINGS)
    if settings.weights != "auto":
        weightings = (settings.weights,)
    if (k := settings.pinned_k(everything.weights.sum() / weight_unit)) is not None:
        ks = np.array([k])
    else:
        # Where rows repeat or weigh more than 1, k must grow for as many distinct rows to vote.
        steps = np.array(LEARNED_KS if learns else TEXTBOOK_KS)
        ks = np.unique(np.minimum(steps * math.ceil(typical / weight_unit), max(1, int(examples.weights.sum() / 2))))
    scoring = settings.scoring
    if scoring == "auto":
        scoring = SCORINGS["classification" if examples.n_classes else "regression"][0]
    own_masses = np.ones(examples.n_rows) if counted else examples.weights
    matches_apart = settings.weights == "auto" and len(point_masses) >= FEWEST_POINTS
    n_anchors = min(examples.n_rows, MOST_ANCHORS)
    return Trial(examples, n_anchors, own_masses, ks, weightings, scoring, learns, matches_apart), weight_unit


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


def _recipe(trial: Trial, tried: list[tuple[Candidate, Choice]], weight_unit: float, n_rows: int) -> Recipe:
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
    return Recipe(views, first.scores, weight_unit, smoothing, typical_error, far_distance)
