"""The models that `accuracy.py` compares. Each takes a raw pandas table, so its time includes its preprocessing."""

from sklearn.compose import ColumnTransformer, make_column_selector
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.impute import SimpleImputer
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import knearest

KNN_GRID = {"n_neighbors": [1, 3, 5, 9, 15, 25, 45], "weights": ["uniform", "distance"], "p": [1, 2]}


def on_raw_table(model):
    """Put `model` behind the usual preparation: scaled numbers with marked gaps, and one-hot categories."""
    numbers = make_pipeline(SimpleImputer(strategy="median", add_indicator=True), StandardScaler())
    categories = OneHotEncoder(handle_unknown="ignore", max_categories=50, sparse_output=False)
    columns = ColumnTransformer(
        [
            ("numbers", numbers, make_column_selector(dtype_include="number")),
            ("categories", categories, make_column_selector(dtype_exclude="number")),
        ]
    )
    return make_pipeline(columns, model)


def auto_knn(classify):
    return knearest.AutoKNNClassifier() if classify else knearest.AutoKNNRegressor()


def forest(classify):
    return on_raw_table((RandomForestClassifier if classify else RandomForestRegressor)(random_state=0))


def boosting(classify):
    model = HistGradientBoostingClassifier if classify else HistGradientBoostingRegressor
    return on_raw_table(model(random_state=0))


def grid_knn(classify):
    model = KNeighborsClassifier() if classify else KNeighborsRegressor()
    return on_raw_table(GridSearchCV(model, KNN_GRID, cv=KFold(5, shuffle=True, random_state=0)))


def plain_knn(classify):
    return on_raw_table(KNeighborsClassifier() if classify else KNeighborsRegressor())


CONTENDERS = {
    "AutoKNN": auto_knn,
    "forest": forest,
    "boosting": boosting,
    "grid-kNN": grid_knn,
    "5-NN": plain_knn,
}
