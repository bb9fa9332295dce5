import json
import shlex
import shutil
from pathlib import Path
from typing import NamedTuple

import polars as pl
import pytest

from knearest.cli.main import main

EXAMPLES = Path(__file__).parents[2] / "examples"


class Run(NamedTuple):
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)

    @property
    def csv(self):
        return pl.read_csv(self.out.encode(), infer_schema=False)


@pytest.fixture
def knearest(capsys, tmp_path, monkeypatch):
    """Runs the command in a scratch folder that has the examples, and checks its exit code."""
    shutil.copytree(EXAMPLES, tmp_path / "examples")
    monkeypatch.chdir(tmp_path)

    def run(arguments, code=0):
        with pytest.raises(SystemExit) as stop:
            main(shlex.split(arguments))
        result = Run(*capsys.readouterr())
        assert stop.value.code == code, result.err
        assert code == 0 or result.out == ""
        return result

    return run


def fitted(folder, table, target):
    path = folder.mktemp("model") / "model.knn"
    with pytest.raises(SystemExit, match="0"):
        main(["fit", str(EXAMPLES / table), "--target", target, "-o", str(path)])
    return path


@pytest.fixture(scope="session")
def penguins(tmp_path_factory):
    return fitted(tmp_path_factory, "penguins.csv", "species")


@pytest.fixture(scope="session")
def diabetes(tmp_path_factory):
    return fitted(tmp_path_factory, "diabetes.csv", "progression")


@pytest.fixture
def textbook():
    return "--metric euclidean --weights uniform --scale none"
