"""No kernel of the search reads or writes outside its arrays or its scratch."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]

OVERRUN = """
import checked_pointers, numba, numpy as np
from knearest.compiled.memory import load, pointer, scratch
from knearest.compiled.vector import total

for access in (
    lambda array, at: pointer(array, 2)[at],
    lambda array, at: total(load(pointer(array, 1), at, 2)),
    lambda array, at: scratch(np.float64, 2)[at] * 0,
):
    compiled = numba.njit(access)
    compiled(np.ones(4), 1)
    try:
        compiled(np.ones(4), 2)
    except IndexError:
        print("caught")
"""


def run_checked(cache, *arguments):
    paths = os.pathsep.join(str(ROOT / name) for name in ("src", "tests"))
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(cache), "PYTHONPATH": paths}
    result = subprocess.run([sys.executable, *arguments], env=environment, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 0, result.stdout[-3000:] + result.stderr[-3000:]
    return result.stdout


@pytest.mark.slow
def test_the_contract_holds_with_every_access_checked(tmp_path):
    assert run_checked(tmp_path, "-c", OVERRUN).count("caught") == 3
    files = ["tests/search/test_contract.py", "tests/search/test_planner.py"]
    arguments = "-m", "pytest", "-p", "checked_pointers", "-q", "-x", "-p", "no:cacheprovider", *files
    assert " passed" in run_checked(tmp_path, *arguments)
