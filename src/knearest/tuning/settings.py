"""What the user has pinned, checked once."""

import math
from collections.abc import Iterable
from copy import copy
from numbers import Integral
from typing import Any, NamedTuple

from knearest.metrics.catalog import ALIASES
from knearest.tables.fields import suggest
from knearest.tables.space import METRICS
from knearest.tables.textbook import SCALES
from knearest.voting.weightings import WEIGHTINGS

# Each task's default comes first. Squared errors vary smoothly with k, so they choose better than a count of mistakes.
SCORINGS = {"classification": ("brier", "accuracy", "balanced_accuracy", "log_loss"), "regression": ("rmse", "mae")}
K_RULES = {"sqrt": 1.0, "half-sqrt": 0.5}


class Settings(NamedTuple):
    """Anything left at "auto" is tuned."""

    n_neighbors: int | str = "auto"
    metric: str = "auto"
    weights: str = "auto"
    scale: str = "auto"
    scoring: str = "auto"
    class_weight: Any = None

    def checked(self, task: str) -> "Settings":
        """The same settings in their one spelling, or an error that lists the choices."""
        one_of("task", task, SCORINGS)
        k = self.n_neighbors
        if isinstance(k, Integral) and not isinstance(k, bool) and int(k) >= 1:
            k = int(k)
        elif not (isinstance(k, str) and k in ("auto", *K_RULES)):
            raise ValueError(f"n_neighbors is {k!r}; give a whole number of 1 or more, 'auto', 'sqrt' or 'half-sqrt'.")
        if task == "regression" and self.class_weight is not None:
            raise ValueError("class_weight is for classification; weigh a regression's rows with sample_weight.")
        return Settings(
            k,
            one_of("metric", ALIASES.get(str(self.metric), self.metric), ("auto", *METRICS)),
            one_of("weights", self.weights, ("auto", *WEIGHTINGS)),
            one_of("scale", "none" if self.scale is None else self.scale, ("auto", *SCALES)),
            one_of("scoring", self.scoring, ("auto", *SCORINGS[task])),
            copy(self.class_weight),  # the caller may edit its dict before the model is saved
        )

    def pinned_k(self, mass: float) -> int | None:
        """The k that the user asked for, among rows of this total weight."""
        if isinstance(self.n_neighbors, int):
            return self.n_neighbors
        if self.n_neighbors == "auto":
            return None
        return int(K_RULES[self.n_neighbors] * math.sqrt(mass)) | 1  # the nearest odd number


def one_of(name: str, value: Any, choices: Iterable[str]) -> str:
    """The choice that `value` names, whatever its case, hyphens and underscores."""

    def bare(text: str) -> str:
        return text.lower().replace("-", "").replace("_", "")

    known = {bare(choice): choice for choice in choices}
    if isinstance(value, str) and bare(value) in known:
        return known[bare(value)]
    hint = suggest(str(value), known.values())
    raise ValueError(f"{name} is {value!r}{hint}; give one of {', '.join(known.values())}.")
