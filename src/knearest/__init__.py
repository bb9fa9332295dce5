"""Exact, fast k-nearest-neighbours classification, regression and search.

Names are imported on first use, so `import knearest` loads neither Numba nor scikit-learn.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from knearest.estimators.auto import AutoKNNClassifier as AutoKNNClassifier
    from knearest.estimators.auto import AutoKNNRegressor as AutoKNNRegressor
    from knearest.estimators.auto_file import load as load
    from knearest.estimators.classifiers import KNeighborsClassifier as KNeighborsClassifier
    from knearest.estimators.classifiers import RadiusNeighborsClassifier as RadiusNeighborsClassifier
    from knearest.estimators.imputer import KNNImputer as KNNImputer
    from knearest.estimators.outliers import LocalOutlierFactor as LocalOutlierFactor
    from knearest.estimators.regressors import KNeighborsRegressor as KNeighborsRegressor
    from knearest.estimators.regressors import RadiusNeighborsRegressor as RadiusNeighborsRegressor
    from knearest.estimators.unsupervised import KNeighborsTransformer as KNeighborsTransformer
    from knearest.estimators.unsupervised import NearestNeighbors as NearestNeighbors
    from knearest.estimators.unsupervised import RadiusNeighborsTransformer as RadiusNeighborsTransformer
    from knearest.estimators.unsupervised import kneighbors_graph as kneighbors_graph
    from knearest.estimators.unsupervised import radius_neighbors_graph as radius_neighbors_graph
    from knearest.model.similar import SimilarRows as SimilarRows
    from knearest.search.index import Index as Index
    from knearest.storage.container import ModelFileError as ModelFileError
    from knearest.tables.fields import TableWarning as TableWarning
    from knearest.tuning.score_k import score_k as score_k

_HOMES = {
    "AutoKNNClassifier": "estimators.auto",
    "AutoKNNRegressor": "estimators.auto",
    "load": "estimators.auto_file",
    "ModelFileError": "storage.container",
    "SimilarRows": "model.similar",
    "TableWarning": "tables.fields",
    "score_k": "tuning.score_k",
    "Index": "search.index",
    "KNeighborsClassifier": "estimators.classifiers",
    "RadiusNeighborsClassifier": "estimators.classifiers",
    "KNNImputer": "estimators.imputer",
    "LocalOutlierFactor": "estimators.outliers",
    "KNeighborsRegressor": "estimators.regressors",
    "RadiusNeighborsRegressor": "estimators.regressors",
    "NearestNeighbors": "estimators.unsupervised",
    "KNeighborsTransformer": "estimators.unsupervised",
    "RadiusNeighborsTransformer": "estimators.unsupervised",
    "kneighbors_graph": "estimators.unsupervised",
    "radius_neighbors_graph": "estimators.unsupervised",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'knearest' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"knearest.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
