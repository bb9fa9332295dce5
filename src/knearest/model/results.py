"""What a `TableModel` returns."""

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from knearest.tables.fields import CellWarning

if TYPE_CHECKING:
    import polars as pl


class Predictions(NamedTuple):
    """One line for each query. What was not asked for is None."""

    values: np.ndarray
    probabilities: np.ndarray | None  # (queries, classes)
    sets: np.ndarray | None  # (queries, classes) booleans
    intervals: np.ndarray | None  # (queries, 2)
    far: np.ndarray  # booleans: unlike every training row
    warnings: list[CellWarning]


class Explanation(NamedTuple):
    """The training rows behind one prediction, the largest share first.

    A class's vote is the sum of its rows' `shares`. A regression's prediction is `shares @ targets + adjustment`.
    """

    prediction: Any
    votes: dict[Any, float] | None
    probabilities: dict[Any, float] | None  # the votes, smoothed
    rows: np.ndarray  # training row numbers
    neighbors: "pl.DataFrame"  # those rows, as they were given
    targets: np.ndarray
    distances: np.ndarray
    shares: np.ndarray
    adjustment: float
    columns: list[str]
    parts: np.ndarray  # (neighbours, columns): each line adds up to that neighbour's distance
    far: bool
    warnings: list[CellWarning]

    def to_polars(self) -> "pl.DataFrame":
        """The neighbours with their row number, share, distance and target in front."""
        import polars as pl

        front = {"row": self.rows, "share": self.shares, "distance": self.distances, "target": self.targets.tolist()}
        taken = set(self.neighbors.columns)
        renamed = {(f"{name} (neighbor)" if name in taken else name): values for name, values in front.items()}
        return pl.DataFrame(renamed).hstack(self.neighbors)

    def __repr__(self) -> str:
        how = f"votes {self.votes}" if self.votes is not None else f"of which {self.adjustment:+g} is the adjustment"
        notes = "".join(f"\n{warning.message}" for warning in self.warnings)
        return f"Prediction {self.prediction!r}, {how}{notes}\n{self.to_polars()}"


class Suspects(NamedTuple):
    """Training rows whose neighbours contradict them, the most suspect first."""

    rows: np.ndarray
    given: np.ndarray
    expected: np.ndarray
    scores: np.ndarray  # the best other class's share less the given one's; or the error, in typical errors


class HeldOut(NamedTuple):
    """Predictions for training rows by models that were tuned and fitted without them."""

    rows: np.ndarray
    targets: np.ndarray
    values: np.ndarray
    probabilities: np.ndarray | None
    score: float  # accuracy, or RMSE


class Decision(NamedTuple):
    subject: str
    choice: str
    reason: str
