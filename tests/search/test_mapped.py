"""Rows that stay on disk: mapped arrays and large files."""

import copy
import mmap
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal
from sample_tables import TEXTBOOK, mixed_table
from scipy import sparse

import knearest as kn
from knearest.search import coordinates, planner
from knearest.storage import container

X = np.random.default_rng(0).normal(size=(3000, 24)).astype(np.float32)
Q = X[:20] + 0.5


@pytest.fixture(autouse=True)
def every_file_is_large(monkeypatch):
    monkeypatch.setattr(container, "MAPPED_BYTES", 100)


@pytest.fixture
def path(tmp_path):
    kn.Index(X).save(tmp_path / "rows.knn")
    return tmp_path / "rows.knn"


def mapped(folder, rows, mode="r"):
    np.save(folder / "rows.npy", rows)
    return np.load(folder / "rows.npy", mmap_mode=mode)


def is_mapped(array):
    while isinstance(array, np.ndarray):
        array = array.base
    return isinstance(array, mmap.mmap)


def flip(path, place):
    content = bytearray(path.read_bytes())
    content[place] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("dtype", [np.float32, np.float64, np.uint8])
def test_a_read_only_map_is_searched_where_it_lies(tmp_path, dtype):
    rows = abs(40 * X).astype(dtype)
    index = kn.Index(mapped(tmp_path, rows)[5:])
    assert is_mapped(index.data)
    assert_array_equal(index.search(40 * Q), kn.Index(rows[5:]).search(40 * Q))


def test_an_estimator_leaves_a_map_on_disk_too(tmp_path):
    rows = mapped(tmp_path, X)
    model = kn.KNeighborsRegressor().fit(rows, X[:, 0])
    assert is_mapped(model._fit_X)
    assert_array_equal(model.predict(rows[:20]), kn.KNeighborsRegressor().fit(X, X[:, 0]).predict(X[:20]), strict=True)


@pytest.mark.parametrize("mode", ["r+", "c"])
def test_a_map_that_the_caller_can_edit_is_copied(tmp_path, mode):
    rows = mapped(tmp_path, X, mode)
    index = kn.Index(rows)
    rows[:] = 0
    assert_array_equal(index.search(Q), kn.Index(X).search(Q))


def test_a_copy_of_a_map_is_not_mistaken_for_one(tmp_path):
    for rows in mapped(tmp_path, X).copy(), mapped(tmp_path, X) * 1, mapped(tmp_path, X)[np.arange(len(X))]:
        index = kn.Index(rows)
        assert not np.shares_memory(index.data, rows)


@pytest.mark.parametrize("rows", [np.asfortranarray(X), X.astype(">f4"), X.astype(np.float16)], ids=["F", ">", "f2"])
def test_a_map_in_another_layout_gives_the_same_answers(tmp_path, rows):
    assert_array_equal(kn.Index(mapped(tmp_path, rows)).search(Q), kn.Index(rows.astype(float)).search(Q))


def test_a_map_s_values_are_checked(tmp_path):
    with pytest.raises(ValueError, match="NaN, at row 2999, column 23"):
        kn.Index(mapped(tmp_path, np.where(X[-1, -1] == X, np.nan, X)))


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_only_the_codes_are_held(tmp_path, monkeypatch, metric):
    monkeypatch.setattr(coordinates, "KEPT_BYTES", 0)  # as if these were millions of rows
    monkeypatch.setattr(planner, "GATE_BYTES", 0)
    rows = mapped(tmp_path, np.random.default_rng(1).standard_normal((200_000, 128), np.float32))
    kn.Index(rows[:2000], metric).search(rows[:3])  # compiles
    peaks = []
    for count in 100_000, 200_000:  # the difference leaves out scratch space of a fixed size
        tracemalloc.start()
        found = kn.Index(rows[:count], metric, n_jobs=1).search(rows[:3])
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] - peaks[0] < 0.4 * rows[100_000:].nbytes
    assert_array_equal(found, kn.Index(np.array(rows), metric).search(rows[:3]))


def test_a_large_index_is_mapped_and_read_only_at_first_use(path, monkeypatch):
    digests = []
    monkeypatch.setattr(container, "_digest", lambda *it, real=container._digest: digests.append(1) or real(*it))
    index = kn.load(path)
    assert repr(index) == "<Index of 3,000 rows and 24 columns, metric='euclidean'>"
    assert not digests
    with ThreadPoolExecutor(4) as pool:
        for found in pool.map(index.search, [Q] * 4):
            assert_array_equal(found, kn.Index(X).search(Q))
    assert is_mapped(index.data)
    assert len(digests) == 1


@pytest.mark.parametrize("rows", [sparse.csr_array(X * (X > 1)), X > 0], ids=["sparse", "boolean"])
def test_other_kinds_of_rows_come_back(tmp_path, rows):
    index = kn.Index(rows, "cosine" if sparse.issparse(rows) else "jaccard")
    index.save(tmp_path / "rows.knn")
    assert_array_equal(kn.load(tmp_path / "rows.knn").search(rows[:9]), index.search(rows[:9]))


@pytest.mark.parametrize(
    "use",
    [
        lambda index: index.search(Q),
        lambda index: index.within(Q, 1.0),
        lambda index: index.add(Q),
        lambda index: index.data,
        lambda index: index.save("copy.knn"),
        pickle.dumps,
    ],
    ids=["search", "within", "add", "data", "save", "pickle"],
)
def test_an_altered_index_is_refused_at_every_use(path, use, monkeypatch):
    monkeypatch.chdir(path.parent)
    flip(path, -4000)
    index = kn.load(path)
    for _ in range(2):
        with pytest.raises(kn.ModelFileError, match="checksum"):
            use(index)


def test_no_changed_byte_goes_unnoticed(tmp_path):
    path = tmp_path / "rows.knn"
    kn.Index(X[:9, :3], "minkowski", p=3).save(path)
    for place in range(path.stat().st_size):
        flip(path, place)
        with pytest.raises(kn.ModelFileError):
            kn.load(path).search(Q[:, :3], 1)
        flip(path, place)


@pytest.mark.parametrize("length", [101, 5000, -1])
def test_a_truncated_file_is_refused_when_opened(path, length):
    path.write_bytes(path.read_bytes()[:length])
    with pytest.raises(kn.ModelFileError, match="cut short"):
        kn.load(path)


def test_a_pickle_or_a_copy_does_not_need_the_file(path):
    saved, twin = pickle.dumps(kn.load(path)), copy.deepcopy(kn.load(path))
    path.write_bytes(b"")
    for index in pickle.loads(saved), twin:
        assert_array_equal(index.search(Q), kn.Index(X).search(Q))


def test_adding_leaves_the_file_alone_until_it_is_saved_over(path):
    content, index, other = path.read_bytes(), kn.load(path), kn.load(path)
    index.add(Q)
    assert path.read_bytes() == content
    index.save(path)
    for each in index, kn.load(path):
        assert_array_equal(each.search(Q), kn.Index(np.vstack([X, Q])).search(Q))
    assert_array_equal(other.search(Q), kn.Index(X).search(Q))


@pytest.mark.parametrize(
    "estimator", [kn.AutoKNNClassifier(), kn.AutoKNNRegressor(3, **TEXTBOOK)], ids=["class", "value"]
)
def test_a_large_model_is_checked_when_opened_and_then_needs_no_file(tmp_path, estimator):
    table, y = mixed_table(60, task=estimator._task)
    estimator.fit(table, y, np.arange(60) % 3).save(path := tmp_path / "model.knn")
    model = kn.load(path)
    assert all(map(is_mapped, container.read(path).arrays.values()))
    flip(path, -1)
    with pytest.raises(kn.ModelFileError, match="checksum"):
        kn.load(path)
    path.write_bytes(bytes(path.stat().st_size))
    for each in model, pickle.loads(pickle.dumps(model)):
        np.testing.assert_equal(each.model_.predict(table, True, 0.8), estimator.model_.predict(table, True, 0.8))
        assert_array_equal(each.suspect_labels(5), estimator.suspect_labels(5))
        assert_array_equal(each.explain(table[:1])[0].parts, estimator.explain(table[:1])[0].parts)
