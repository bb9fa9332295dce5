import os
import subprocess
import sys
from pathlib import Path

import pytest

import knearest as package

COMMANDS = ["evaluate", "fit", "predict", "explain", "report", "neighbors", "inspect"]


def in_new_process(*arguments, first="pass"):
    """Runs the command, and prints the top-level packages that it imported."""
    script = (
        f"import atexit, runpy, sys; {first}; atexit.register(lambda: print(*sys.modules, file=sys.stderr)); "
        "runpy.run_module('knearest', run_name='__main__')"
    )
    environment = {**os.environ, "PYTHONPATH": str(Path(package.__file__).parents[1])}
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, env=environment)


@pytest.mark.parametrize("command", COMMANDS)
def test_help_has_examples(knearest, command):
    assert f"  knearest {command} " in knearest(f"{command} --help").out


def test_help_imports_nothing_slow():
    result = in_new_process("--help")
    assert all(command in result.stdout for command in COMMANDS)
    assert not {"numpy", "polars", "numba", "rich"} & set(result.stderr.split())


def test_predict_imports_no_scikit_learn_and_compiles_nothing_again(knearest, penguins):
    expected = knearest(f"predict {penguins} examples/new_penguins.csv").out
    result = in_new_process("predict", penguins, "examples/new_penguins.csv")
    assert result.stdout == expected
    assert not {"sklearn", "pandas", "matplotlib", "Compiling"} & set(result.stderr.split())


def test_a_missing_extra_names_the_cure(knearest, penguins):
    result = in_new_process("report", penguins, "-o", "page.html", first="sys.modules['matplotlib'] = None")
    assert result.returncode == 1
    assert 'pip install ".[plot]"' in result.stderr
    assert "Traceback" not in result.stderr


def test_compiling_is_announced_once(capsys):
    import numba

    from knearest.cli import terminal

    with terminal.working("Adding"):
        assert numba.njit(lambda x: x + 1)(1) == numba.njit(lambda x: x - 1)(3)
    assert capsys.readouterr().err.count("Compiling") == 1


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        ("evaluate absent.csv -t y", 1, "absent.csv: No such file"),
        ("inspect examples", 1, "examples: "),
        ("evaluate examples/iris.csv -t speces", 1, "Did you mean 'species'?"),
        ("evaluate examples/iris.csv -t species --ignore petal_with", 1, "Did you mean 'petal_width'?"),
        ("evaluate examples/iris.csv -t species --ignore species", 1, "different columns"),
        ("evaluate examples/iris.csv -t species --k 0", 2, "half-sqrt"),
        ("evaluate examples/iris.csv -t species --k 140", 1, "--k is 140, but a fold leaves 120"),
        ("evaluate examples/iris.csv -t species --metric euclidian", 1, "euclidean"),
        ("evaluate examples/iris.csv -t species --task regression", 1, "row 1 (line 2), column 'species': 'setosa'"),
        ("evaluate examples/iris.csv -t species --test examples/iris.csv --group x", 2, "no --group"),
        ("evaluate examples/iris.csv -t species --test ./examples/iris.csv", 2, "other rows"),
        ("evaluate examples/penguins.csv -t species --test examples/new_penguins.csv", 1, "nothing to score"),
        ("evaluate examples/diabetes.csv -t progression --balanced", 1, "--balanced"),
        ("fit examples/iris.csv -t species --k 151 -o m.knn", 1, "--k"),
        ("fit examples/iris.csv -t species -o examples/penguins.csv", 2, "a file of its own"),
        ("fit examples/iris.csv -t species -o absent/m.knn", 1, "no folder absent"),
        ("predict examples/iris.csv {model}", 1, "examples/iris.csv"),
        ("predict {model} {model}", 1, "is a model file"),
        ("predict {model} examples/iris.csv", 1, "lacks the columns 'island'"),
        ("predict {model} examples/new_penguins.csv --coverage 90", 2, "0.9"),
        ("predict {model} examples/new_penguins.csv --keep tags -o out.csv", 1, "Did you mean 'tag'?"),
        ("predict {model} examples/new_penguins.csv -o examples/../examples/new_penguins.csv", 1, "also an input"),
        ("predict {model} examples/new_penguins.csv -o out.xls", 1, ".xlsx"),
        ("explain {model} examples/new_penguins.csv --row 5", 1, "from 1 to 4"),
        ("neighbors examples/new_penguins.csv --k 4", 1, "4"),
        ("neighbors examples/penguins.csv examples/new_penguins.csv", 1, "leave it out with --ignore"),
        ("report {model} -o examples/iris.csv", 2, "name it .html"),
        ("report {model} -o {model}", 1, "also an input"),
        ("report {model} -o page.html --columns island", 1, "columns of numbers"),
    ],
)
def test_a_mistake_gets_a_message_and_leaves_nothing(knearest, penguins, arguments, code, message):
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    assert message in knearest(arguments.format(model=penguins), code).err
    assert {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()} == before


def test_users_text_stays_text_everywhere(knearest):
    labels = ["=1+1", "<script>alert(1)</script> $x^$ \x1b[31m[red]"]
    lines = [f"{row},{row * 7 % 5},{labels[row > 14]}" for row in range(30)]
    Path("odd.csv").write_text("\n".join(["[bold]$a_$,<i>b,\x1b[2J<y>", *lines, f"2.5,1,{labels[1]}"]))
    runs = ["inspect odd.csv", "evaluate odd.csv -t '\x1b[2J<y>'", "fit odd.csv -t '\x1b[2J<y>' -o m.knn"]
    for arguments in [*runs, "explain m.knn odd.csv --row 20"]:
        result = knearest(arguments)
        assert "\x1b" not in result.out + result.err
        assert "[bold]$a_$" in result.out or "<script>" in result.out
    assert knearest("predict m.knn odd.csv").csv["prediction"][0] == "'=1+1"
    page = knearest("report m.knn -o -").out
    assert "&lt;script&gt;" in page
    assert not any(markup in page for markup in ("<script", "<i>b", "<y>", "\x1b"))
