import os
import pickle

import numpy as np
import pytest
from safetensors.numpy import save_file

from knearest.storage import container
from knearest.storage.container import ModelFileError, read, write

GRID = np.arange(24.0).reshape(4, 6)


@pytest.fixture
def path(tmp_path):
    write(tmp_path / "a.knn", "model", {"name": "é"}, {"grid": GRID, "flags": GRID[0] > 2})
    return tmp_path / "a.knn"


@pytest.mark.parametrize(
    "array",
    [GRID.T, GRID[::2, ::3], GRID[::-1], GRID.astype(">f8"), np.broadcast_to(GRID[0], (3, 6)), GRID[:0], np.array(3)],
    ids=["fortran", "strided", "reversed", "big-endian", "broadcast", "empty", "scalar"],
)
def test_any_layout_comes_back_with_the_same_values(tmp_path, array):
    write(tmp_path / "a", "index", {"n": 1}, {"array": array})
    contents = read(tmp_path / "a")
    assert contents[:3] == ("index", 1, {"n": 1})
    assert contents.arrays["array"].shape == array.shape
    np.testing.assert_array_equal(contents.arrays["array"], array)


def test_every_truncation_and_every_changed_byte_is_refused(path):
    whole = path.read_bytes()
    for place in range(len(whole)):
        for content in whole[:place], whole[:place] + bytes([whole[place] ^ 1]) + whole[place + 1 :]:
            path.write_bytes(content)
            with pytest.raises(ModelFileError, match=r"damaged|not a knearest file|newer"):
                read(path)


def test_a_newer_file_says_to_upgrade(path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setitem(container.NEWEST, "model", 2)
        write(path, "model", {}, {})
    with pytest.raises(ModelFileError, match=r"version 2 .* Upgrade"):
        read(path)


def test_other_files_are_named_as_such(path):
    save_file({"weights": GRID}, path)
    for content in path.read_bytes(), pickle.dumps(GRID), b"a,b\n1,2\n":
        path.write_bytes(content)
        with pytest.raises(ModelFileError, match="not a knearest file"):
            read(path)
    with pytest.raises(FileNotFoundError):
        read(path.with_name("absent"))


def test_a_failed_write_leaves_the_old_file_and_nothing_else(path, monkeypatch):
    def full_disk(_):
        raise OSError("No space left on device")

    monkeypatch.setattr(os, "fsync", full_disk)
    with pytest.raises(OSError, match="No space"):
        write(path, "model", {}, {})
    assert list(path.parent.iterdir()) == [path]
    assert read(path).metadata == {"name": "é"}


@pytest.mark.skipif(os.name == "nt", reason="POSIX permissions")
def test_a_private_file_stays_private_when_replaced(path):
    path.chmod(0o600)
    write(path, "model", {}, {})
    assert path.stat().st_mode & 0o777 == 0o600


def test_a_missing_folder_is_reported_by_the_given_name(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"a\.knn"):
        write(tmp_path / "absent" / "a.knn", "model", {}, {})


def test_array_checks_dtype_and_shape(path):
    contents = read(path)
    assert contents.array("grid", np.float64, None, 6).shape == (4, 6)
    for wanted in (np.float32, 4, 6), (np.float64, 24), (np.float64, 5, None):
        with pytest.raises(ValueError, match="'grid' is float64"):
            contents.array("grid", *wanted)
