"""The targets of all shards as one: how a shard writes its ledger, and how merged tiers are counted.

`read` and `ledger` run beside each shard's rows. Only what `outline` returns reaches the client, which makes a
`Classes` or `Values` of all the outlines.
"""

from collections.abc import Iterator, Sequence
from functools import reduce
from typing import Any, NamedTuple

import numpy as np

from knearest.dask.ledger import Ledger, starts_of
from knearest.dask.tiers import Tiers
from knearest.estimators.targets import checked_values, encoded_labels, merged_classes
from knearest.voting.ballots import Ballots
from knearest.voting.classes import ClassTally, Entries
from knearest.voting.masses import class_scales, one_for_each_output
from knearest.voting.means import summed_means, units_for
from knearest.voting.sums import sum_by_group, sums_and_errors


class Weights(NamedTuple):
    """An outline of some rows' sample weights."""

    total: float
    top: float
    whole: bool

    @classmethod
    def of_rows(cls, weights: np.ndarray) -> "Weights":
        return cls(weights.sum(), weights.max(), bool((weights == np.floor(weights)).all()))

    @classmethod
    def joined(cls, parts: Sequence["Weights"]) -> "Weights":
        totals, tops, wholes = zip(*parts, strict=True)
        return cls(float(np.sum(totals)), max(tops), all(wholes))


class Classes:
    """Labels. The ledger has a column for each class of each output."""

    read = staticmethod(encoded_labels)

    @staticmethod
    def outline(outputs: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> list[tuple[np.ndarray, Any]]:
        """For each output, the classes that the shard has, and their masses with those sums' errors."""
        return [(classes, sums_and_errors(codes, weights, len(classes))) for classes, codes in outputs]

    def __init__(self, outlines: Sequence[list[tuple[np.ndarray, Any]]], estimator: Any) -> None:
        self.classes, self.masses = [], []
        for shards in zip(*outlines, strict=True):
            classes = reduce(merged_classes, (own for own, _ in shards))
            codes = np.concatenate([np.tile(np.searchsorted(classes, own), 2) for own, _ in shards])
            terms = np.concatenate([part for _, parts in shards for part in parts])
            self.classes.append(classes)
            self.masses.append(sum_by_group(codes, terms, len(classes)))
        class_weights = one_for_each_output(estimator.class_weight, len(self.classes))
        self.scales = list(map(class_scales, class_weights, self.classes, self.masses))
        self.first_columns = starts_of(np.array([len(classes) for classes in self.classes]))

    def ledger(self, outputs: list[tuple[np.ndarray, np.ndarray]], weights: np.ndarray) -> Ledger:
        columns = [
            first + np.searchsorted(classes, own)[codes]
            for first, classes, (own, codes) in zip(self.first_columns, self.classes, outputs, strict=False)
        ]
        return Ledger.of_rows(np.column_stack(columns), weights[:, None])

    def tallies(self, tiers: Tiers) -> Iterator[ClassTally]:
        """One for each output."""
        for output, (masses, scales) in enumerate(zip(self.masses, self.scales, strict=True)):
            starts, codes, amounts = tiers.ledger.between(*self.first_columns[output : output + 2])
            yield ClassTally.of_entries(Entries(starts.astype(np.int32), codes, amounts), masses, scales)


class Values:
    """Numbers. The ledger has a column for each output."""

    read = staticmethod(checked_values)

    @staticmethod
    def outline(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return units_for(values)

    def __init__(self, outlines: Sequence[np.ndarray], estimator: Any) -> None:
        self.shape = outlines[0].shape  # of one row's target
        self.units = np.max(outlines, axis=0).reshape(-1)

    def ledger(self, values: np.ndarray, weights: np.ndarray) -> Ledger:
        amounts = values.reshape(len(values), -1) / self.units * weights[:, None]
        return Ledger.of_rows(np.arange(len(self.units)), amounts)

    def means(self, tiers: Tiers, batches: Iterator[Ballots]) -> np.ndarray:
        """(queries, outputs), or NaN where nobody votes."""
        sums, means = tiers.ledger.dense(len(self.units)), np.empty((len(tiers.starts) - 1, len(self.units)))
        for ballots in batches:
            means[ballots.queries] = summed_means(ballots, sums, tiers.masses, self.units)
        return means
