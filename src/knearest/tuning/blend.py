"""Settles what the views' leave-one-out predictions decide together: their shares, and how far to trust a vote."""

import numpy as np

from knearest.tuning.examples import Examples

EVEN_SHARES = 100.0  # the prior's pull toward equal shares, in rows
LEAST_SHARE = 0.08  # a view with less is not worth its search


def view_shares(misses: np.ndarray, importance: np.ndarray, most: int) -> np.ndarray:
    """Shares, at most `most` of them above 0, with the least squared error. `misses` is (views, anchors, outputs)."""
    from scipy.optimize import nnls

    weighted = (misses * np.sqrt(importance)[:, None]).reshape(len(misses), -1)
    weighted /= np.abs(weighted).max() or 1.0
    products = weighted @ weighted.T
    products *= len(importance) / max(products.diagonal().min(), 1e-9)
    products += EVEN_SHARES * np.eye(len(misses))
    kept = np.arange(len(misses))
    while True:
        # Minimizing s'Ps/2 - sum(s) over s >= 0, then scaling s to a sum of 1, minimizes s'Ps on the simplex.
        root = np.linalg.cholesky(products[np.ix_(kept, kept)])
        shares = nnls(root.T, np.linalg.solve(root, np.ones(len(kept))))[0]
        shares /= shares.sum()
        if len(kept) <= most and shares.min() >= LEAST_SHARE:
            return np.bincount(kept, shares, len(misses))
        kept = np.delete(kept, shares.argmin())


def smoothing(misses: np.ndarray, anchors: Examples) -> float:
    """The part of the vote to spread over all classes, for the least log loss. `misses` is (anchors, classes).

    One imagined row that its neighbours all get wrong keeps it above 0, as in Laplace's rule of succession.
    """
    true_shares = np.maximum(misses[np.arange(anchors.n_rows), anchors.targets] + 1, 0)
    shares, weights = np.r_[true_shares, 0.0], np.r_[anchors.votes / (anchors.votes.mean() or 1.0), 1.0]
    parts = np.geomspace(1e-5, 0.9, 60)[:, None]
    return float(parts[np.argmax(np.log(shares * (1 - parts) + parts / anchors.n_classes) @ weights), 0])


def typical_error(misses: np.ndarray, anchors: Examples) -> float:
    """The root mean square of `misses` (anchors, 1). Errors are divided by it, so it is never 0."""
    error = float(np.sqrt(np.average(np.square(misses[:, 0]), weights=anchors.weights)))
    return max(error, 1e-12 * float(np.abs(anchors.targets).max()), 1e-300)
