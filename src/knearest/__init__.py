"""Exact, fast k-nearest-neighbours classification, regression and search.

Names are imported on first use, so `import knearest` loads neither Numba nor scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knearest.search.index import Index as Index

_HOMES = {
    "Index": "search.index",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'knearest' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"knearest.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
