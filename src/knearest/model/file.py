"""Opens a model file. Kernels do not check their indices, so every one is checked here first."""

import math
from typing import Any

import numpy as np

from knearest.model.table_model import TableModel
from knearest.model.training import Training
from knearest.model.uncertainty import Calibration
from knearest.storage.container import Contents, FilePath, ModelFileError, checking, read
from knearest.tables.columns import DTYPES, WORDS, Column, Table
from knearest.tables.embedding import Embedding, Terms
from knearest.tables.fields import DATE_PARTS, Field
from knearest.tables.kinds import LEFT_OUT_KINDS, USED_KINDS, ColumnInfo
from knearest.tables.schema import Schema
from knearest.tables.space import METRICS, Space
from knearest.tables.targets import Target
from knearest.tuning.recipe import Recipe, View
from knearest.tuning.scores import KScores
from knearest.tuning.settings import Settings
from knearest.voting.masses import checked_sample_weight
from knearest.voting.weightings import WEIGHTINGS

__all__ = ["ModelFileError", "load_model"]


def load_model(path: FilePath, n_jobs: int | None = None) -> TableModel:
    """The model in a file that `TableModel.save` wrote, or a `ModelFileError`."""
    contents = read(path)
    if contents.kind != "model":
        raise ModelFileError(f"{path} holds an {contents.kind}, not a model; open it with knearest.load.")
    with checking(path):
        return model_from(contents, n_jobs)


def model_from(contents: Contents, n_jobs: int | None = None) -> TableModel:
    training = _training(contents)
    recipe, calibration = _recipe(contents, training), _calibration(contents, training)
    model = TableModel(training, recipe, n_jobs)
    model.calibration, model.extra = calibration, dict(contents.metadata["extra"])
    return model


def _require(holds: Any, what: str) -> None:
    if not holds:
        raise ValueError(f"unsound {what}")


def _within(indices: np.ndarray, count: int, what: str) -> np.ndarray:
    _require(not indices.size or 0 <= indices.min() <= indices.max() < count, what)
    return indices


def _finite(array: np.ndarray, what: str) -> np.ndarray:
    _require(np.isfinite(array).all(), what)
    return array


def _words(contents: Contents, name: str) -> tuple[str, ...]:
    text, ends = (
        contents.array(f"{name}.text", np.uint8, None).tobytes(),
        contents.array(f"{name}.ends", np.int64, None),
    )
    bounds = _within(ends, len(text) + 1, name).tolist()
    return tuple(
        text[start:end].decode(errors="surrogatepass") for start, end in zip([0, *bounds], bounds, strict=False)
    )


def _schema(contents: Contents, n_rows: int) -> Schema:
    columns, infos = [], []
    for place, entry in enumerate(contents.metadata["columns"]):
        name, dtype = f"column.{place}", entry["dtype"]
        _require(dtype in DTYPES and entry["kind"] in USED_KINDS + LEFT_OUT_KINDS, name)
        stored = np.int32 if dtype in WORDS else {"float": np.float64, "boolean": np.bool_}.get(dtype, np.int64)
        values, missing = contents.array(f"{name}.values", stored, n_rows), np.zeros(n_rows, bool)
        missing[_within(contents.array(f"{name}.missing", np.int64, None), n_rows, name)] = True
        levels = _words(contents, f"{name}.levels") if dtype in WORDS else ()
        if dtype in WORDS:
            _within(values[~missing], len(levels), name)
        columns.append(Column(str(entry["name"]), dtype, values, missing, levels))
        infos.append(ColumnInfo(columns[-1].name, entry["kind"], int(entry["missing"]), str(entry["reason"])))
    fields = [Field(int(entry["column"]), entry["part"]) for entry in contents.metadata["fields"]]
    _require(fields and (np.diff([0, *(field.column for field in fields)]) >= 0).all(), "fields")
    for column, part in fields:
        kind = infos[column].kind
        _require(part in {"category": [kind], "date": ["number", *DATE_PARTS]}.get(kind, ["number"]), "fields")
        _require(kind not in ("category", "ordered") or columns[column].levels, "fields")
    return Schema(Table(columns, bool(contents.metadata["named"])), infos, fields)


def _target(contents: Contents) -> Target:
    name, labels = str(contents.metadata["target"]["name"]), contents.metadata["target"]["labels"]
    if labels is None:
        return Target(name, _finite(contents.array("target.values", np.float64, None), "target"), None)
    if labels == "number":
        classes = contents.array("target.classes", contents.arrays["target.classes"].dtype, None)
    else:
        classes = np.array(_words(contents, "target.classes"), {"text": str, "object": object}[labels])
    return Target(name, _within(contents.array("target.values", np.int32, None), len(classes), "target"), classes)


def _training(contents: Contents) -> Training:
    target = _target(contents)
    n_rows, classes = len(target.values), np.empty(0, np.int64)
    schema, settings = _schema(contents, n_rows), Settings(**contents.metadata["settings"])
    if target.classes is not None:
        classes = contents.array("order.classes", np.int64, len(target.classes))
        _require(np.array_equal(np.sort(classes), np.arange(len(classes))), "order of classes")
        if isinstance(settings.class_weight, list):
            by_label = dict(zip(target.classes.tolist(), settings.class_weight, strict=True))
            settings = settings._replace(class_weight=by_label)
    settings = settings.checked("regression" if target.classes is None else "classification")
    weights = checked_sample_weight(contents.arrays.get("sample_weight"), n_rows)
    rows = _within(contents.array("order.rows", np.int64, None), n_rows, "order of rows")
    _require(len(rows) and (weights is None or weights[rows].all()), "order of rows")
    matrix = schema.encode(schema.table.take(rows)).matrix
    return Training.in_order(schema, target, weights, settings, rows, classes, matrix)


def _embedding(contents: Contents, name: str, n_levels: list[int]) -> Embedding:
    fields = _within(contents.array(f"{name}.fields", np.int64, None), len(n_levels), name)
    starts = contents.array(f"{name}.starts", np.int64, len(fields) + 1)
    n_entries, sizes, levels = int(starts[-1]), np.diff(starts), np.array(n_levels)[fields]
    terms = Terms(
        fields,
        contents.array(f"{name}.is_lookup", np.bool_, len(fields)),
        _within(starts, n_entries + 1, name),
        _finite(contents.array(f"{name}.knots", np.float64, n_entries), name),
        _finite(contents.array(f"{name}.heights", np.float64, n_entries), name),
        _within(contents.array(f"{name}.axes", np.int32, n_entries), n_entries, name),
    )
    _require(len(fields) and starts[0] == 0 and np.array_equal(terms.is_lookup.view(np.uint8), levels > 0), name)
    _require(np.where(levels > 0, sizes == levels + 2, sizes >= 3).all(), name)
    embedding = Embedding(terms, _finite(contents.array(f"{name}.mixing", np.float64, None, None), name))
    _require(
        embedding.n_unmixed >= 0 and embedding.width and bool(embedding.mixing.size) == any(embedding.mixing.shape),
        name,
    )
    lowest, highest = (extreme.reduceat(terms.axes, starts[:-1]) for extreme in (np.minimum, np.maximum))
    straddles = (lowest < embedding.n_unmixed) & (highest >= embedding.n_unmixed)
    _require((lowest[1:] > highest[:-1]).all() and not straddles.any(), name)
    return embedding


def _recipe(contents: Contents, training: Training) -> Recipe:
    metadata, n_levels, views = contents.metadata, training.examples.n_levels, []
    for place, entry in enumerate(metadata["views"]):
        name, k, boost, share = f"view.{place}", int(entry["k"]), float(entry["boost"]), float(entry["share"])
        _require(entry["metric"] in METRICS and entry["weights"] in WEIGHTINGS, name)
        _require(k >= 1 and 1 <= boost < math.inf and share > 0, name)
        space = Space(_embedding(contents, name, n_levels), entry["metric"], bool(entry["learned"]))
        trend = _embedding(contents, f"{name}.trend", n_levels) if entry["trend"] else None
        views.append(View(str(entry["name"]), space, str(entry["scale"]), k, entry["weights"], boost, share, trend))
    _require(math.isclose(sum(view.share for view in views), 1), "shares")

    ks, weightings = contents.array("scores.k", np.int64, None), tuple(metadata["scores"]["weights"])
    values = contents.array("scores.values", np.float64, len(weightings), len(ks))
    numbers = [float(metadata[key]) for key in ("weight_unit", "smoothing", "typical_error", "far_distance")]
    _require(values.size and all(0 <= number < math.inf for number in numbers) and numbers[0] > 0, "recipe")
    return Recipe(views, KScores(ks, weightings, values, str(metadata["scores"]["scoring"])), *numbers)


def _calibration(contents: Contents, training: Training) -> Calibration:
    examples = training.examples
    rows = _within(contents.array("calibration.rows", np.int64, None), examples.n_rows, "calibration")
    values = contents.array("calibration.values", examples.targets.dtype, len(rows))
    _require(len(rows), "calibration")
    return Calibration(
        rows,
        _within(values, examples.n_classes, "calibration") if examples.n_classes else values,
        contents.array("calibration.probabilities", np.float64, len(rows), examples.n_classes),
        contents.array("calibration.nonconformity", np.float64, len(rows)),
    )
