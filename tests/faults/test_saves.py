"""Writes that stop half-way. A limit on the size of files stands in for a full disk, or kills the writer."""

import signal
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import knearest as kn
from knearest.files.write import write_table

resource = pytest.importorskip("resource")

X = np.random.default_rng(0).normal(size=(20_000, 3))
ROOM = 50_000
KILLED_SAVE = f"""
import resource, signal, sys
import numpy as np
from knearest.storage.container import write
signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
resource.setrlimit(resource.RLIMIT_FSIZE, ({ROOM}, {ROOM}))
write(sys.argv[1], "index", {{}}, {{"rows": np.ones({ROOM})}})
"""


@contextmanager
def full_disk():
    before = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (ROOM, before[1]))
    try:
        yield
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, before)


def test_a_killed_save_leaves_the_old_file(tmp_path):
    kn.Index(X[:5]).save(path := tmp_path / "a.knn")
    child = subprocess.run([sys.executable, "-c", KILLED_SAVE, path], cwd=Path(kn.__file__).parents[1])
    assert child.returncode == -signal.SIGXFSZ
    np.testing.assert_array_equal(kn.load(path).data, X[:5])


@pytest.mark.parametrize("name", ["a.knn", "a.csv", "a.json", "a.parquet", "a.xlsx"])
def test_a_full_disk_is_an_os_error_and_leaves_the_old_file_alone(name, tmp_path):
    (path := tmp_path / name).write_text("old")
    save = kn.Index(X).save if name == "a.knn" else lambda path: write_table(pl.DataFrame(X).iter_slices(1000), path)
    with pytest.raises(OSError, match="too large"), full_disk():
        save(path)
    assert [(file.name, file.read_text()) for file in tmp_path.iterdir()] == [(name, "old")]
