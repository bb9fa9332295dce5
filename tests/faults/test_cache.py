"""The compile cache, in a copy of the package that has one more kernel: the cheapest with a callee in another layer."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import knearest

CALLEE = "from knearest.compiled.jit import step\n@step\ndef answer():\n    return {}\n"
CALLER = """
from knearest.compiled.jit import kernel
from knearest.metrics.callee import answer
@kernel
def ask():
    return answer()
"""
RUN = "from knearest.search.caller import ask; print(ask(), 'loaded' if ask.stats.cache_hits else 'compiled')"


@pytest.fixture
def package(tmp_path):
    package = tmp_path / "knearest"
    shutil.copytree(Path(knearest.__file__).parent, package, ignore=shutil.ignore_patterns("__pycache__"))
    (package / "metrics/callee.py").write_text(CALLEE.format(1))
    (package / "search/caller.py").write_text(CALLER)
    return package


def run(package, processes=1, **variables):
    inherited = {name: value for name, value in os.environ.items() if name != "NUMBA_CACHE_DIR"}
    environment = inherited | {name: str(value) for name, value in variables.items()}
    children = [
        subprocess.Popen([sys.executable, "-c", RUN], cwd=package.parent, env=environment, stdout=subprocess.PIPE)
        for _ in range(processes)
    ]
    printed = {child.communicate()[0].decode().strip() for child in children}
    assert [child.returncode for child in children] == [0] * processes
    return printed


def test_two_processes_fill_one_cache_and_a_damaged_entry_is_replaced(package, tmp_path):
    cache = tmp_path / "cache"
    assert run(package, processes=2, NUMBA_CACHE_DIR=cache) <= {"1 compiled", "1 loaded"}
    (entry,) = [path for path in cache.rglob("*") if path.is_file()]
    assert not list(package.rglob("*.kernel"))
    assert run(package, NUMBA_CACHE_DIR=cache) == {"1 loaded"}

    damaged = entry.read_bytes()[:1000]
    entry.write_bytes(damaged)
    assert run(package, NUMBA_CACHE_DIR=cache) == {"1 compiled"}
    assert len(entry.read_bytes()) > len(damaged)


def test_an_upgrade_of_a_callee_alone_is_noticed(package):
    callee = package / "metrics/callee.py"
    assert run(package, PYTHONDONTWRITEBYTECODE=1) == {"1 compiled"}
    assert list(package.rglob("*.kernel"))
    before = callee.stat()
    callee.write_text(CALLEE.format(2))
    os.utime(callee, ns=(before.st_atime_ns, before.st_mtime_ns))  # some installers give every file one date
    assert run(package, PYTHONDONTWRITEBYTECODE=1) == {"2 compiled"}


@pytest.mark.skipif(os.name == "nt", reason="the user's cache does not follow HOME")
def test_it_runs_where_no_folder_is_writable(package, tmp_path):
    blocked = package / "search/__pycache__"
    blocked.touch()  # a file in the folder's place stops root too, which permissions do not
    assert run(package, HOME=blocked, XDG_CACHE_HOME=blocked, NUMBA_CACHE_DIR=blocked) == {"1 compiled"}
    assert not list(tmp_path.rglob("*.kernel"))
