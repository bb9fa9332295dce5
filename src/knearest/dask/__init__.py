"""Nearest neighbours on a Dask cluster. docs/scaling-out.md says when each mode pays.

Training rows that outgrow one machine are split into shards:

1. `training` indexes each partition as one of the `shards`, which `placement` keeps on its worker;
2. `graphs` sends each block of queries to every shard, and merges what they find;
3. for a vote, what they find is `tiers`, which `targets` counts with the code that one machine uses.

Where only the queries are too many, `replicas` gives each worker a copy of a fitted model.

Names are imported on first use, so that the command need not load scikit-learn.
"""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

if not find_spec("distributed"):
    raise ModuleNotFoundError(
        'Work on a cluster needs Dask. In your clone of knearest, run: pip install ".[dask]"', name="distributed"
    )

if TYPE_CHECKING:
    from knearest.dask.estimators import KNeighborsClassifier, KNeighborsRegressor, NearestNeighbors
    from knearest.dask.replicas import Replicated

__all__ = ["KNeighborsClassifier", "KNeighborsRegressor", "NearestNeighbors", "Replicated"]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module 'knearest.dask' has no attribute {name!r}")
    return getattr(import_module(f"knearest.dask.{'replicas' if name == 'Replicated' else 'estimators'}"), name)
