"""An altered model file is refused by `load`, or gives a model that works. KNEAREST_FUZZ=10000 tries that many.

Most get a right checksum again, since otherwise nothing behind that check would be tried.
"""

import copy
import os
import random
from pathlib import Path

import numpy as np
import pytest

import knearest as kn
from knearest.storage.container import read, write

CASES = int(os.environ.get("KNEAREST_FUZZ", "300"))

TESTS = Path(__file__).parents[1]
FILES = [*sorted(TESTS.glob("model/version-1-*.knn")), *sorted(TESTS.glob("search/*-index-v1.knn"))]
CONTENTS = [read(path) for path in FILES]
VALUES = (None, True, -1, 0, 1, 2, 2**31, 10**30, -0.5, 1e308, "", [], [1], {}, {"a": 1})
NAMES = ("auto", "number", "category", "ordered", "date", "time", "duration", "id", "cosine", "size", "textbook")
NUMBERS = {
    "f": (np.nan, np.inf, -1, 0, 1e-300, 1e38, 1e300),
    "i": (-1, 0, 1, 7, 10**6, 2**31 - 1),
    "u": (0, 255),
    "b": (0, 1),
}


def alter_metadata(rng, node):
    key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
    if isinstance(node[key], dict | list) and node[key] and rng.random() < 0.85:
        alter_metadata(rng, node[key])
    elif rng.random() < 0.15:
        del node[key]
    else:
        node[key] = copy.deepcopy(rng.choice(NAMES if isinstance(node[key], str) and rng.random() < 0.6 else VALUES))


@np.errstate(invalid="ignore", over="ignore")
def altered_array(rng, array):
    if array.size and rng.random() < 0.6:
        array = array.copy()
        array.flat[rng.choice((rng.randrange(array.size), slice(None)))] = rng.choice(NUMBERS[array.dtype.kind])
        return array
    line = np.atleast_1d(array)
    other_type = array.astype(rng.choice(("f4", "f8", "i4", "i8", "u1")))
    return rng.choice((line[:0], line[:1], line[:-1], line[::-1], line.repeat(2, 0), line[None], line.T, other_type))


def write_altered(rng, path):
    which = rng.choices(range(len(FILES)), (4, 4, 1, 1))[0]
    if rng.random() < 0.1:
        content = FILES[which].read_bytes()
        at = rng.randrange(len(content))
        path.write_bytes(content[:at] + rng.randbytes(rng.randint(0, 8)) + content[at + rng.choice((1, 8, 10**6)) :])
        return
    contents = CONTENTS[which]
    metadata, arrays = copy.deepcopy(contents.metadata), dict(contents.arrays)
    for name in rng.sample(sorted(arrays), min(len(arrays), rng.choice((0, 0, 1, 1, 1, 2)))):
        arrays[name] = altered_array(rng, arrays[name])
    if rng.random() < 0.05:
        del arrays[rng.choice(sorted(arrays))]
    elif all(arrays[name] is contents.arrays[name] for name in arrays):
        alter_metadata(rng, metadata)
    write(path, contents.kind, metadata, arrays)


def use_fully(model):
    queries = model.training_rows(range(3))
    predictions = model.predict(queries, True, 0.3)
    numbers = [predictions.probabilities] if model.classes is not None else [predictions.values, predictions.intervals]
    for explanation in model.explain(queries):
        assert repr(explanation)
        numbers += [explanation.parts, explanation.shares]
    numbers += [model.suspect_labels(5).scores, model.held_out().score, list(model.column_weights.values())]
    assert all(np.isfinite(each).all() for each in numbers)
    assert model.decisions()
    assert len(model.scores_by_k.to_polars())
    assert len(model.training_rows()) == model.n_rows


def outcome(seed, path):
    write_altered(random.Random(seed), path)
    try:
        loaded = kn.load(path)
    except kn.ModelFileError:
        return "refused"
    if isinstance(loaded, kn.Index):
        assert 0 <= loaded.search(loaded.data[:1], 1)[1].item() < len(loaded)
    else:
        use_fully(loaded.model_)
        loaded.save(path)
    return "answered"


@pytest.mark.filterwarnings("error")
def test_any_file_is_refused_or_works(tmp_path):
    outcomes = set()
    for seed in range(CASES):
        try:
            outcomes.add(outcome(seed, tmp_path / "altered.knn"))
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
    assert outcomes == {"answered", "refused"}
