"""Settles what the views' leave-one-out predictions decide together: their shares, and how far to trust a vote."""

import numpy as np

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


def smoothing(true_shares: np.ndarray, importance: np.ndarray, n_classes: int) -> float:
    """The part of the vote to spread over all classes, for the least log loss.

    One imagined row that its neighbours all get wrong keeps it above 0, as in Laplace's rule of succession.
    """
    parts = np.geomspace(1e-5, 0.9, 60)[:, None]
    shares, weights = np.r_[true_shares, 0.0], np.r_[importance / (importance.mean() or 1.0), 1.0]
    return float(parts[np.argmax(np.log(shares * (1 - parts) + parts / n_classes) @ weights), 0])
