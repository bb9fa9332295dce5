"""Decides everything that the user left at "auto".

1. `trial` takes the sample that is tuned on, and sets the terms of scoring.
2. Each candidate view is made: `learned` from `features`, or in a textbook scaling.
3. `votes` chooses each candidate's k and weighting, by leave-one-out.
4. Learned views share the vote, as `blend` finds best. Of textbook ones, the best takes it all.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from knearest.compiled.threads import one_blas_thread, run_sheltered, side_by_side
from knearest.tables.distribution import Distribution
from knearest.tables.space import Space
from knearest.tables.textbook import SCALES, textbook_embedding
from knearest.tuning import blend
from knearest.tuning.examples import Examples
from knearest.tuning.features import Features
from knearest.tuning.learned import PLANS, learn_view
from knearest.tuning.recipe import Recipe, View
from knearest.tuning.settings import Settings
from knearest.tuning.trial import Candidate, Trial, plan_trial
from knearest.tuning.votes import Choice, choose_vote

MOST_COORDINATES = 60_000_000  # in all views together; a table so large keeps fewer axes, and then fewer views
SPARE_AXES = 6  # beyond one a field, which a view may always keep
WILD_TARGETS = 0.02  # at most this part of the targets, at either end, may be taken for mistakes while tuning
FAR_QUANTILE, FAR_FACTOR = 0.99, 2.0

Maker = Callable[[], Candidate]


def tune(everything: Examples, settings: Settings, threads: int) -> Recipe:
    """The recipe for these examples. It is the same for any number of threads."""
    return run_sheltered(partial(_tune, everything, settings, threads))


def _tune(everything: Examples, settings: Settings, threads: int) -> Recipe:
    if not everything.n_classes and settings.metric == "auto":  # a few wild targets would decide every squared error
        tame = Distribution.of(everything.targets, everything.weights).fenced(WILD_TARGETS).values
        everything = everything._replace(targets=everything.targets.clip(tame[0], tame[-1]))
    trial = plan_trial(everything, settings)
    with one_blas_thread("scipy.optimize"):
        if trial.learns:
            makers = _learned_makers(trial, everything, settings.scale, threads)
        else:
            makers = _textbook_makers(everything, settings)

        def attempt(make: Maker) -> Choice:
            return choose_vote(trial, make(), max(1, threads // len(makers)))

        choices = side_by_side([partial(attempt, make) for make in makers], threads)
        return _recipe(trial, choices, everything.n_rows)


def _learned_makers(trial: Trial, everything: Examples, scale: str, threads: int) -> list[Maker]:
    everything = everything._replace(weights=everything.weights / trial.weight_unit)
    features = Features(trial.examples, trial.n_anchors, everything)
    plans = [plan for plan in PLANS if plan.sampled(everything)]
    widest = max(MOST_COORDINATES // (everything.n_rows * len(plans)), len(everything.n_levels) + SPARE_AXES)
    each = max(1, threads // len(plans))
    return [partial(learn_view, features, scale, plan, seed, widest, each) for seed, plan in enumerate(plans)]


def _textbook_makers(examples: Examples, settings: Settings) -> list[Maker]:
    metric = "manhattan" if settings.metric == "auto" else settings.metric

    def make(scale: str) -> Candidate:
        embedding = textbook_embedding(examples.matrix, examples.weights, examples.n_levels, metric, scale)
        return Candidate("textbook", Space(embedding, metric), scale)

    if settings.scale != "auto":
        return [partial(make, settings.scale)]
    if metric == "gower":
        return [partial(make, "minmax")]
    if all(examples.n_levels):  # there is no number to scale
        return [partial(make, "standard")]
    return [partial(make, scale) for scale in SCALES]


def _recipe(trial: Trial, choices: list[Choice], n_rows: int) -> Recipe:
    anchors = trial.examples.take(choices[0].anchors)
    misses = np.array([choice.predictions for choice in choices])  # (candidates, anchors, outputs)
    if anchors.n_classes:
        misses[:, np.arange(anchors.n_rows), anchors.targets] -= 1
    else:
        misses = np.nan_to_num(misses - anchors.targets[:, None])

    if trial.learns:
        affordable = MOST_COORDINATES // (n_rows * max(each.candidate.space.embedding.width for each in choices))
        shares = blend.view_shares(misses, anchors.votes, max(1, affordable))
    else:
        shares = np.eye(len(choices))[np.argmin([choice.scores.best_loss for choice in choices])]
    order = np.argsort(-shares, kind="stable")[: np.count_nonzero(shares)]
    blended, first = np.tensordot(shares, misses, 1), choices[order[0]]
    return Recipe(
        views=[_view(choices[place], float(shares[place])) for place in order],
        scores=first.scores,
        weight_unit=trial.weight_unit,
        smoothing=blend.smoothing(blended, anchors) if anchors.n_classes else 0.0,
        typical_error=0.0 if anchors.n_classes else blend.typical_error(blended, anchors),
        far_distance=_far_distance(first.nearest),
    )


def _view(choice: Choice, share: float) -> View:
    made, scores = choice.candidate, choice.scores
    return View(made.name, made.space, made.scale, scores.best_k, scores.best_weights, choice.boost, share, made.trend)


def _far_distance(nearest: np.ndarray) -> float:
    apart = nearest[nearest > 0]
    return FAR_FACTOR * float(np.quantile(apart, FAR_QUANTILE, method="higher")) if len(apart) else 0.0
