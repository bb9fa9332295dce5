"""The definition of every metric on booleans, which arrive as ones and zeros.

Each is a formula in the number of columns where the two `differ`, where `both` are true and where `neither` is.
A ratio of 0 to 0 is 0.
"""

from typing import Any

from knearest.metrics.distances import Pointer, sum_of_gaps, summed

# (a, b, c, d, e) of the distance (a·differ + b·neither) / (c·differ + d·both + e·neither).
RATIOS = {
    "dice": (1, 0, 1, 2, 0),
    "jaccard": (1, 0, 1, 1, 0),
    "matching": (1, 0, 1, 1, 1),
    "rogerstanimoto": (2, 0, 2, 1, 1),
    "russellrao": (1, 1, 1, 1, 1),
    "sokalmichener": (2, 0, 2, 1, 1),
    "sokalsneath": (2, 0, 2, 1, 0),
}


@summed
def _both(a: Any, b: Any, at: int, _: Any) -> Any:
    return a * b


@summed
def _only_query(a: Any, b: Any, at: int, _: Any) -> Any:
    return a - a * b


def ratio(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    """`parameters` holds one line of RATIOS."""
    differ, both = sum_of_gaps(query, row, columns, 0), _both(query, row, columns, 0)
    neither = columns - differ - both
    above = parameters[0] * differ + parameters[1] * neither
    return above / (parameters[2] * differ + parameters[3] * both + parameters[4] * neither) if above else 0.0


def yule(query: Pointer, row: Pointer, columns: int, parameters: Pointer) -> float:
    differ, both = sum_of_gaps(query, row, columns, 0), _both(query, row, columns, 0)
    only_query = _only_query(query, row, columns, 0)
    discordant = only_query * (differ - only_query)
    return 2 * discordant / (both * (columns - differ - both) + discordant) if discordant else 0.0
