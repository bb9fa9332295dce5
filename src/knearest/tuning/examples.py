"""The training rows in an order that depends only on what they hold.

Every sample, sum and tie in tuning follows this order, so neither the user's order of rows nor the names of the classes
can change a model, even in its last bit.
"""

from typing import NamedTuple

import numpy as np


class Examples(NamedTuple):
    """Rows of fields with their targets. For a regression `class_weight` is None; else the targets are class codes."""

    matrix: np.ndarray  # float64 (rows, fields)
    n_levels: list[int]  # for each field; 0 for a number
    targets: np.ndarray
    weights: np.ndarray  # all above 0
    hashes: np.ndarray  # equal for rows whose fields are equal, which make one *point*
    class_weight: np.ndarray | None

    @property
    def n_rows(self) -> int:
        return len(self.targets)

    @property
    def n_classes(self) -> int:
        return 0 if self.class_weight is None else len(self.class_weight)

    @property
    def votes(self) -> np.ndarray:
        """How much each row counts in a vote, and so in a loss."""
        return self.weights if self.class_weight is None else self.weights * self.class_weight[self.targets]

    def point_numbers(self) -> np.ndarray:
        """Each row's point, counted from 0."""
        return np.unique(self.hashes, return_inverse=True)[1]

    def take(self, rows: np.ndarray | slice) -> "Examples":
        return self._replace(**{part: getattr(self, part)[rows] for part in ("matrix", "targets", "weights", "hashes")})

    def sample(self, most: int) -> "Examples":
        return self.take(shuffled(self.n_rows)[:most])

    def merged(self, most: int) -> "Examples":
        """A shuffled sample of `most` distinct rows, each with the weight of all its copies, which lie together."""
        opens = np.r_[True, (np.diff(self.hashes) != 0) | (self.targets[1:] != self.targets[:-1])]
        starts = np.flatnonzero(opens)
        sample = shuffled(len(starts))[:most]
        return self.take(starts[sample])._replace(weights=np.add.reduceat(self.weights, starts)[sample])


def shuffled(count: int, seed: int = 0) -> np.ndarray:
    """A fixed permutation, the same in every release of NumPy."""
    return np.argsort(_scramble(np.arange(count, dtype=np.uint64) + np.uint64((seed + 1) << 40)))


def fingerprints(matrix: np.ndarray) -> np.ndarray:
    """A 64-bit hash of each row."""
    hashes = np.zeros(len(matrix), np.uint64)
    for start in range(0, len(matrix), 2**13):
        block = matrix[start : start + 2**13] + 0.0  # -0.0 becomes 0.0
        block[np.isnan(block)] = np.inf  # NaNs differ in their bits
        salts = _scramble(np.arange(1, block.shape[1] + 1, dtype=np.uint64))
        hashes[start : start + 2**13] = _scramble(_scramble(block.view(np.uint64)) + salts).sum(axis=1)
    return hashes


def class_order(codes: np.ndarray, n_classes: int, hashes: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """The classes from the heaviest down, and by a hash of their distinct rows where they weigh the same."""
    order = np.lexsort((weights, hashes, codes))
    codes, hashes = codes[order], hashes[order]
    distinct = np.r_[True, (np.diff(codes) != 0) | (np.diff(hashes) != 0)]
    signatures = np.zeros(n_classes, np.uint64)
    np.add.at(signatures, codes[distinct], hashes[distinct])
    return np.lexsort((signatures, -np.bincount(codes, weights[order], n_classes)))


def _scramble(words: np.ndarray) -> np.ndarray:
    """The finalizer of SplitMix64."""
    words = (words ^ (words >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    words = (words ^ (words >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return words ^ (words >> np.uint64(31))
