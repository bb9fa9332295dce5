"""Lays a model out as metadata and arrays. docs/model-files.md describes the layout, and `file` reads it."""

from typing import Any

import numpy as np

from knearest.model.training import Training
from knearest.model.uncertainty import Calibration
from knearest.storage.container import FilePath, write
from knearest.tables.columns import WORDS
from knearest.tables.embedding import Embedding
from knearest.tuning.recipe import Recipe


def save_model(
    path: FilePath, training: Training, recipe: Recipe, calibration: Calibration, extra: dict[str, Any]
) -> None:
    arrays = {f"calibration.{name}": array for name, array in calibration._asdict().items()}
    metadata = {**_training(training, arrays), **_recipe(recipe, arrays), "extra": extra}
    write(path, "model", metadata, arrays)


def _words(name: str, words: Any, arrays: dict[str, np.ndarray]) -> None:
    """Texts as one run of UTF-8, and where each ends."""
    encoded = [word.encode(errors="surrogatepass") for word in words]
    arrays[f"{name}.text"] = np.frombuffer(b"".join(encoded), np.uint8)
    arrays[f"{name}.ends"] = np.cumsum([len(word) for word in encoded], dtype=np.int64)


def _training(training: Training, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    schema, (name, values, classes), columns = training.schema, training.target, []
    for place, (column, info) in enumerate(zip(schema.table.columns, schema.infos, strict=True)):
        columns.append({**info._asdict(), "dtype": column.dtype})
        arrays[f"column.{place}.values"] = column.values
        arrays[f"column.{place}.missing"] = np.flatnonzero(column.missing).astype(np.int64)
        if column.dtype in WORDS:
            _words(f"column.{place}.levels", column.levels, arrays)

    arrays["target.values"], arrays["order.rows"] = values, training.rows.astype(np.int64)
    if training.sample_weight is not None:
        arrays["sample_weight"] = training.sample_weight
    labels, settings = None, training.settings._asdict()
    if classes is not None:
        labels = {"U": "text", "O": "object"}.get(classes.dtype.kind, "number")
        arrays["order.classes"] = training.class_order.astype(np.int64)
        if labels == "number":
            arrays["target.classes"] = classes
        else:
            _words("target.classes", classes.tolist(), arrays)
        if settings["class_weight"] not in (None, "balanced"):
            settings["class_weight"] = [float(settings["class_weight"].get(label, 1.0)) for label in classes.tolist()]
    return {
        "columns": columns,
        "named": schema.table.named,
        "fields": [field._asdict() for field in schema.fields],
        "target": {"name": name, "labels": labels},
        "settings": settings,
    }


def _embedding(name: str, embedding: Embedding, arrays: dict[str, np.ndarray]) -> None:
    for part, array in (embedding.terms._asdict() | {"mixing": embedding.mixing}).items():
        arrays[f"{name}.{part}"] = array


def _recipe(recipe: Recipe, arrays: dict[str, np.ndarray]) -> dict[str, Any]:
    views = []
    for place, view in enumerate(recipe.views):
        _embedding(f"view.{place}", view.space.embedding, arrays)
        if view.trend is not None:
            _embedding(f"view.{place}.trend", view.trend, arrays)
        plain = {key: getattr(view, key) for key in ("name", "scale", "k", "weights", "boost", "share")}
        views.append({**plain, "metric": view.space.metric, "learned": view.space.learned, "trend": bool(view.trend)})
    arrays["scores.k"], arrays["scores.values"] = recipe.scores.k.astype(np.int64), recipe.scores.scores
    numbers = {key: getattr(recipe, key) for key in ("weight_unit", "smoothing", "typical_error", "far_distance")}
    return {"views": views, "scores": {"weights": recipe.scores.weights, "scoring": recipe.scores.scoring}, **numbers}
