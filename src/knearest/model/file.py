"""Opens a model file, which `writing` lays out.

A right checksum is no proof that `save` wrote the file. So whatever later code takes for granted is checked here: every
index, since kernels check none, and every name and range.
"""

import math
from itertools import pairwise
from typing import Any

import numpy as np

from knearest.model.decisions import VIEWS
from knearest.model.table_model import TableModel
from knearest.model.training import Training
from knearest.model.uncertainty import Calibration
from knearest.storage.container import Contents, FilePath, ModelFileError, checking, read
from knearest.tables.columns import DTYPES, MICROSECONDS_PER_DAY, MOMENTS, SPANS, WORDS, Column, Table
from knearest.tables.embedding import Embedding, Terms
from knearest.tables.fields import DATE_PARTS, LARGEST, Field
from knearest.tables.kinds import LEFT_OUT_KINDS, USED_KINDS, ColumnInfo
from knearest.tables.schema import Schema
from knearest.tables.space import METRICS, Space
from knearest.tables.targets import Target
from knearest.tables.textbook import SCALES
from knearest.tuning.examples import Examples
from knearest.tuning.recipe import Recipe, View
from knearest.tuning.scores import KScores
from knearest.tuning.settings import SCORINGS, Settings
from knearest.tuning.trial import LARGEST_K
from knearest.voting.masses import checked_sample_weight
from knearest.voting.weightings import WEIGHTINGS

__all__ = ["ModelFileError", "load_model"]

FARTHEST_MOMENT = 2**62  # in microseconds; Polars can show a date up to here
LARGEST_BOOST = 1e9
HUGE = 1e300  # a few such numbers can still be added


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
        raise ValueError(f"its {what} is unsound")


def _between(array: np.ndarray, least: float, greatest: float, what: str) -> np.ndarray:
    _require(not array.size or least <= array.min().item() <= array.max().item() <= greatest, what)
    return array


def _indices(contents: Contents, name: str, count: int, dtype: Any = np.int64, length: int | None = None) -> np.ndarray:
    return _between(contents.array(name, dtype, length), 0, count - 1, name)


def _distinct_indices(contents: Contents, name: str, count: int, length: int | None = None) -> np.ndarray:
    indices = _indices(contents, name, count, length=length)
    _require(len(indices) and np.bincount(indices).max() == 1, name)
    return indices


def _floats(contents: Contents, name: str, *shape: int | None, largest: float = HUGE) -> np.ndarray:
    return _between(contents.array(name, np.float64, *shape), -largest, largest, name)


def _words(contents: Contents, name: str) -> tuple[str, ...]:
    text = contents.array(f"{name}.text", np.uint8, None).tobytes()
    ends = _indices(contents, f"{name}.ends", len(text) + 1).tolist()
    words = tuple(text[start:end].decode(errors="surrogatepass") for start, end in pairwise([0, *ends]))
    _require(all(words) and len(set(words)) == len(words), name)
    return words


def _column(contents: Contents, place: int, n_rows: int) -> Column:
    name, entry = f"column.{place}", contents.metadata["columns"][place]
    _require((dtype := entry["dtype"]) in DTYPES, f"{name}.dtype")
    stored = np.int32 if dtype in WORDS else {"float": np.float64, "boolean": np.bool_}.get(dtype, np.int64)
    values, missing = contents.array(f"{name}.values", stored, n_rows), np.zeros(n_rows, bool)
    missing[_indices(contents, f"{name}.missing", n_rows)] = True
    _require(not values[missing].any(), f"{name}.missing")
    levels = _words(contents, f"{name}.levels") if dtype in WORDS else ()
    if dtype in WORDS:
        _between(values[~missing], 0, len(levels) - 1, f"{name}.values")
    elif dtype == "time":
        _between(values, 0, MICROSECONDS_PER_DAY - 1, f"{name}.values")
    elif dtype in MOMENTS + SPANS:
        _between(values, -FARTHEST_MOMENT, FARTHEST_MOMENT, f"{name}.values")
    return Column(str(entry["name"]), dtype, values, missing, levels)


def _schema(contents: Contents, n_rows: int) -> Schema:
    metadata, columns, infos = contents.metadata, [], []
    fields = [Field(int(entry["column"]), entry["part"]) for entry in metadata["fields"]]
    for place, entry in enumerate(metadata["columns"]):
        columns.append(column := _column(contents, place, n_rows))
        infos.append(info := ColumnInfo(column.name, entry["kind"], int(entry["missing"]), str(entry["reason"])))
        _require(info.kind in USED_KINDS + LEFT_OUT_KINDS, f"column.{place}.kind")
        _require(info.kind not in ("category", "ordered") or column.levels, f"column.{place}.kind")
    _require(len({column.name for column in columns}) == len(columns), "list of column names")
    schema = Schema(Table(columns, bool(metadata["named"])), infos, fields)
    in_order = all(first.column <= second.column for first, second in pairwise(fields))
    _require(
        fields and in_order and schema.used == [at for at, info in enumerate(infos) if info.used], "list of fields"
    )
    parts = {"category": ["category"], "date": ["number", *DATE_PARTS]}
    _require(all(part in parts.get(infos[place].kind, ["number"]) for place, part in fields), "list of fields")
    return schema


def _target(contents: Contents) -> Target:
    name, labels = str(contents.metadata["target"]["name"]), contents.metadata["target"]["labels"]
    if labels is None:
        return Target(name, _floats(contents, "target.values", None, largest=LARGEST), None)
    if labels == "number":
        classes = contents.array("target.classes", contents.arrays["target.classes"].dtype, None)
    else:
        classes = np.array(_words(contents, "target.classes"), {"text": str, "object": object}[labels])
    _require(len(classes) > 1 and (classes[1:] > classes[:-1]).all(), "target.classes")
    return Target(name, _indices(contents, "target.values", len(classes), np.int32), classes)


def _training(contents: Contents) -> Training:
    target = _target(contents)
    n_rows, classes = len(target.values), np.empty(0, np.int64)
    schema, settings = _schema(contents, n_rows), Settings(**contents.metadata["settings"])
    if target.classes is not None:
        classes = _distinct_indices(contents, "order.classes", len(target.classes), len(target.classes))
        if isinstance(settings.class_weight, list):
            by_label = dict(zip(target.classes.tolist(), settings.class_weight, strict=True))
            settings = settings._replace(class_weight=by_label)
    weights = checked_sample_weight(contents.arrays.get("sample_weight"), n_rows)
    rows = _distinct_indices(contents, "order.rows", n_rows)
    _require(len(rows) > 1 and (weights is None or weights[rows].all()), "order.rows")
    matrix = schema.encode(schema.table.take(rows)).matrix
    return Training.in_order(schema, target, weights, settings.checked(target.task), rows, classes, matrix)


def _embedding(contents: Contents, name: str, n_levels: list[int]) -> Embedding:
    fields = _indices(contents, f"{name}.fields", len(n_levels))
    starts = contents.array(f"{name}.starts", np.int64, len(fields) + 1)
    n_entries, levels = int(starts[-1]), np.array(n_levels)[fields]
    terms = Terms(
        fields,
        contents.array(f"{name}.is_lookup", np.bool_, len(fields)),
        _between(starts, 0, n_entries, f"{name}.starts"),
        _floats(contents, f"{name}.knots", n_entries),
        _floats(contents, f"{name}.heights", n_entries),
        _indices(contents, f"{name}.axes", n_entries, np.int32, n_entries),
    )
    # A category has a look-up, with an entry for each code. A number has a curve, with a gap and increasing knots.
    _require(len(fields) and np.array_equal(terms.is_lookup.view(np.uint8), levels > 0), f"{name}.is_lookup")
    sizes = np.diff(starts)
    _require(starts[0] == 0 and np.where(levels > 0, sizes == levels + 2, sizes >= 3).all(), f"{name}.starts")
    follows_a_knot = np.repeat(levels == 0, sizes)
    follows_a_knot[starts[:-1]] = follows_a_knot[starts[:-1] + 1] = False
    _require((terms.knots > np.roll(terms.knots, 1))[follows_a_knot].all(), f"{name}.knots")

    embedding = Embedding(terms, mixing := _floats(contents, f"{name}.mixing", None, None))
    _require(embedding.n_unmixed >= 0 and embedding.width and bool(mixing.size) == any(mixing.shape), f"{name}.mixing")
    # Each term has axes of its own, after those of the term before, and either all or none of them are mixed.
    lowest, highest = (extreme.reduceat(terms.axes, starts[:-1]) for extreme in (np.minimum, np.maximum))
    straddles = (lowest < embedding.n_unmixed) & (highest >= embedding.n_unmixed)
    _require((lowest[1:] > highest[:-1]).all() and not straddles.any(), f"{name}.axes")
    return embedding


def _view(contents: Contents, place: int, examples: Examples) -> View:
    name, entry = f"view.{place}", contents.metadata["views"][place]
    space = Space(_embedding(contents, name, examples.n_levels), entry["metric"], bool(entry["learned"]))
    trend = _embedding(contents, f"{name}.trend", examples.n_levels) if entry["trend"] else None
    k, boost, share = int(entry["k"]), float(entry["boost"]), float(entry["share"])
    view = View(entry["name"], space, entry["scale"], k, entry["weights"], boost, share, trend)
    _require(space.metric in METRICS and view.weights in WEIGHTINGS and view.scale in (*SCALES, "learned"), name)
    _require(view.name in VIEWS and (space.learned or not space.embedding.mixing.size), name)
    _require(1 <= k <= LARGEST_K and 1 <= boost <= LARGEST_BOOST and share > 0, name)
    return view


def _recipe(contents: Contents, training: Training) -> Recipe:
    metadata = contents.metadata
    views = [_view(contents, place, training.examples) for place in range(len(metadata["views"]))]
    _require(math.isclose(sum(view.share for view in views), 1), "sum of shares")

    ks = _between(contents.array("scores.k", np.int64, None), 1, LARGEST_K, "scores.k")
    weightings, scoring = tuple(metadata["scores"]["weights"]), metadata["scores"]["scoring"]
    scores = KScores(ks, weightings, contents.array("scores.values", np.float64, len(weightings), len(ks)), scoring)
    known = set(weightings) <= set(WEIGHTINGS) and scoring in SCORINGS[training.target.task]
    _require(scores.scores.size and known, "table of scores")

    numbers = {key: float(metadata[key]) for key in ("weight_unit", "smoothing", "typical_error", "far_distance")}
    recipe, examples = Recipe(views, scores, **numbers), training.examples
    _require(examples.weights.max() / HUGE < recipe.weight_unit <= 1, "weight_unit")
    _require(0 <= recipe.smoothing < 1, "smoothing")
    _require(examples.n_classes or 1 / HUGE / 2 < recipe.typical_error < HUGE, "typical_error")
    _require(0 <= recipe.far_distance < math.inf, "far_distance")
    return recipe


def _calibration(contents: Contents, training: Training) -> Calibration:
    n_classes = training.examples.n_classes
    rows = _distinct_indices(contents, "calibration.rows", training.examples.n_rows)
    if n_classes:
        values = _indices(contents, "calibration.values", n_classes, np.int32, len(rows))
    else:
        values = _floats(contents, "calibration.values", len(rows), largest=LARGEST)
    nonconformity = contents.array("calibration.nonconformity", np.float64, len(rows))
    return Calibration(
        rows,
        values,
        _floats(contents, "calibration.probabilities", len(rows), n_classes),
        _between(nonconformity, 0, math.inf, "calibration.nonconformity"),
    )
