"""Says what tuning decided, and why."""

from knearest.model.results import Decision
from knearest.model.training import Training
from knearest.tuning.recipe import Recipe, View

SCORE_NAMES = {"brier": "Brier score", "rmse": "RMSE", "mae": "MAE"}
VIEWS = {
    "textbook": "the named metric",
    "columns": "weighted columns",
    "linear": "weighted columns and a linear model's prediction",
    "curved": "weighted columns and an additive model's prediction",
}
WEIGHTINGS = {
    "uniform": "every neighbour counts alike",
    "distance": "a vote falls as 1/distance",
    "inverse-square": "a vote falls as 1/distance²",
    "exponential": "a vote falls exponentially with distance",
    "tapered": "a vote fades to nothing at the k-th distance",
}
PINNED = "as asked"


def decisions(training: Training, recipe: Recipe, column_weights: dict[str, float]) -> list[Decision]:
    settings, view, scores = training.settings, recipe.views[0], recipe.scores
    best = "the best leave-one-out " + SCORE_NAMES.get(scores.scoring, scores.scoring.replace("_", " "))
    found = [Decision(f"column {i.name}", "left out", i.reason) for i in training.schema.infos if not i.used]

    if view.space.learned:
        heaviest = sorted(column_weights.items(), key=lambda item: -item[1])[:3]
        listed = ", ".join(f"{name} ({weight:.0%})" for name, weight in heaviest)
        found.append(
            Decision("metric", "learned", f"fitted so that neighbours share a target; most weight on {listed}")
        )
    else:
        reason = PINNED if settings.metric != "auto" else "too few distinct rows to learn one from"
        found.append(Decision("metric", view.space.metric, reason))
    found.append(Decision("scale", view.scale, _why_scale(training, view, best)))

    if settings.n_neighbors == "auto":
        reason = f"{best}, of {len(scores.k)} values from {scores.k[0]} to {scores.k[-1]}"
    else:
        rule = {"sqrt": "the square root", "half-sqrt": "half the square root"}.get(str(settings.n_neighbors))
        reason = f"{rule} of the number of rows, made odd" if rule else PINNED
    found.append(Decision("k", str(view.k), reason))
    why = PINNED if settings.weights != "auto" else "the metric was learned for it" if view.space.learned else best
    reason = f"{WEIGHTINGS.get(view.weights, view.weights)}; {why}"
    found.append(Decision("weights", view.weights, reason))

    if view.boost != 1:
        found.append(Decision("exact matches", f"count {view.boost:g} times", "repeated rows predict each other well"))
    if len(recipe.views) > 1:
        listed = "; ".join(f"{each.share:.0%} by {VIEWS[each.name]} (k={each.k})" for each in recipe.views)
        found.append(Decision("views", f"{len(recipe.views)} blended", f"neighbours are found {listed}"))
    if any(each.trend is not None for each in recipe.views):
        reason = "each neighbour's target is moved by a linear model's estimate of how the query differs from it"
        found.append(Decision("adjustment", "linear", reason))
    return found


def _why_scale(training: Training, view: View, best: str) -> str:
    if training.settings.scale != "auto":
        return PINNED
    if view.space.learned:
        return "fitted with the metric, so units and long tails do not matter"
    if view.space.metric == "gower":
        return "Gower's distance divides each number by its range"
    return "there are no numbers to scale" if all(training.examples.n_levels) else f"{best}, of five scalings"
