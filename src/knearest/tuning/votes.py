"""Chooses how one view votes: k, the weighting, and how much an exact match counts."""

import math
from typing import NamedTuple

import numpy as np

from knearest.compiled.stopping import checkpoint
from knearest.search.neighborhoods import Neighborhoods
from knearest.tuning.examples import Examples
from knearest.tuning.scores import KScores, Scorer, row_importance, row_scores, score_of_mean
from knearest.tuning.trial import Candidate, Trial
from knearest.voting.ballots import Ballots
from knearest.voting.classes import ClassTally
from knearest.voting.matches import MatchPoll
from knearest.voting.means import MeanTally
from knearest.voting.poll import Rule

BOOSTS = (1.0, 4.0, 16.0, 64.0, 1024.0)


class Choice(NamedTuple):
    """A candidate's best vote, and the leave-one-out predictions that it gives for `anchors`."""

    candidate: Candidate
    scores: KScores
    boost: float
    anchors: np.ndarray
    predictions: np.ndarray  # (anchors, classes) shares, or (anchors, 1) values
    nearest: np.ndarray  # each anchor's distance from the nearest other row


def new_tally(poll: MatchPoll, examples: Examples, values: np.ndarray) -> ClassTally | MeanTally:
    """A tally of the classes, or of `values`. Class codes are in an order that owes nothing to their names."""
    if not examples.n_classes:
        return MeanTally(poll, values)
    return ClassTally(poll, examples.targets, examples.n_classes, examples.class_weight, np.arange(examples.n_classes))


def nearest_distances(ballots: Ballots) -> np.ndarray:
    return np.where(ballots.counts > 0, ballots.distances[:, 0], 0)


def choose_vote(trial: Trial, candidate: Candidate, threads: int) -> Choice:
    """Score each k and weighting on the anchors. The neighbours of a view with a trend vote with their residuals."""
    examples, weightings, trend = trial.examples, trial.weightings, candidate.trend
    poll = MatchPoll(candidate.space.build_index(examples.matrix, threads), examples.weights)
    tally = new_tally(poll, examples, examples.targets - (0.0 if trend is None else trend.dense(examples.matrix)[:, 0]))
    anchors, batches = _neighborhoods(trial, poll, candidate.anchor_coordinates)
    trends = np.zeros(len(anchors)) if candidate.anchor_trends is None else candidate.anchor_trends[anchors]
    truths = examples.targets[anchors] - (0 if examples.n_classes else trends)
    caster, leave_out = poll.leaving(trial.own_masses), not trial.matches_apart

    scorer, terms = Scorer(tally, trial.ks, "nearest"), np.empty((len(weightings), len(anchors), len(trial.ks)))
    for places, batch in batches:
        for line, weighting in enumerate(weightings):
            checkpoint()
            outcomes = scorer.outcomes(caster, batch, weighting, truths[places], leave_out)
            terms[line, places] = row_scores(trial.scoring, outcomes, truths[places], 1 / (examples.n_rows + 2))
    importance = row_importance(trial.scoring, examples.targets[anchors], examples.votes[anchors])
    means = np.einsum("i,wik->wk", importance, terms) / (importance.sum() or 1.0)
    scores = KScores(trial.ks, weightings, score_of_mean(trial.scoring, means), trial.scoring)

    rule = Rule(scores.best_k, scores.best_weights)
    predictions, nearest = np.empty((len(anchors), examples.n_classes or 1)), np.zeros(len(anchors))
    for places, batch in batches:
        ballots = caster.cast(batch, rule, leave_out)
        predictions[places] = _predictions(tally, ballots)
        nearest[places] = nearest_distances(ballots)
    boost = _choose_boost(trial, poll, tally, rule) if trial.matches_apart else 1.0
    return Choice(candidate, scores, boost, anchors, predictions + trends[:, None], nearest)


def _predictions(tally: ClassTally | MeanTally, ballots: Ballots) -> np.ndarray:
    return tally.shares(ballots) if isinstance(tally, ClassTally) else tally.means(ballots)


def _point_masses(examples: Examples) -> np.ndarray:
    """For each row, the weight of all rows with the same fields."""
    which = examples.point_numbers()
    return np.bincount(which, examples.weights)[which]


def _neighborhoods(
    trial: Trial, poll: MatchPoll, coordinates: np.ndarray | None
) -> tuple[np.ndarray, list[tuple[np.ndarray, Neighborhoods]]]:
    """The anchors that can be scored, and their neighbourhoods: each batch with its positions among those anchors."""
    examples, index, most = trial.examples, poll.index, int(trial.ks[-1])
    own = (_point_masses(examples) if trial.matches_apart else trial.own_masses)[: trial.n_anchors]
    # A very heavy point would deepen everyone's search, and its own matches decide its vote anyway.
    anchors = np.flatnonzero(own <= max(most, np.median(own)))
    point_of_row, batches = index.point_of_row, []

    def consume(batch: Neighborhoods) -> None:
        checkpoint()
        rows = anchors[batch.queries]
        if trial.matches_apart:
            if point_of_row is None:
                others = examples.hashes.take(batch.points, mode="clip") != examples.hashes[rows, None]
            else:
                others = batch.points != point_of_row[rows, None]
            batch = _compact(batch, others & (np.arange(others.shape[1]) < batch.counts[:, None]))
        batches.append((batch.queries.copy(), Neighborhoods(rows, *(part.copy() for part in batch[1:]))))

    queries = (index.data if coordinates is None else coordinates)[anchors]
    index.visit_nearest(queries, most + math.ceil(own[anchors].max()), consume, poll.mass)
    return anchors, batches


def _compact(batch: Neighborhoods, kept: np.ndarray) -> Neighborhoods:
    counts, points, distances = kept.sum(axis=1), np.zeros_like(batch.points), np.zeros_like(batch.distances)
    filled = np.arange(kept.shape[1]) < counts[:, None]
    points[filled], distances[filled] = batch.points[kept], batch.distances[kept]
    return Neighborhoods(batch.queries, counts, points, distances)


def _choose_boost(trial: Trial, poll: MatchPoll, tally: ClassTally | MeanTally, rule: Rule) -> float:
    """The boost with the least squared error on the anchors that have an exact match."""
    examples = trial.examples
    rows = np.flatnonzero((_point_masses(examples) > trial.own_masses * (1 + 1e-9))[: trial.n_anchors])
    if not len(rows):
        return 1.0
    errors = np.empty((len(BOOSTS), len(rows)))

    def consume(batch: Neighborhoods) -> None:
        own, caster = rows[batch.queries], poll.leaving(trial.own_masses)
        for line, boost in enumerate(BOOSTS):
            caster.boost = boost
            misses = _predictions(tally, caster.cast(batch._replace(queries=own), rule, leave_out=True))
            if isinstance(tally, ClassTally):
                misses[np.arange(len(own)), tally.codes[own]] -= 1
            else:
                misses -= tally.values[own]
            errors[line, batch.queries] = np.square(misses).sum(axis=1)

    spare = math.ceil(trial.own_masses[rows].max())
    poll.index.visit_nearest(poll.index.data[rows], int(rule.k) + spare, consume, poll.mass)
    totals = (errors * examples.votes[rows]).sum(axis=1)
    return BOOSTS[int(np.argmax(totals <= totals.min() + 1e-3 * np.ptp(totals)))]
