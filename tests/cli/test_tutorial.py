import doctest
import re
from pathlib import Path

TUTORIAL = (Path(__file__).parents[2] / "docs" / "tutorial.md").read_text(encoding="utf-8")
README = (Path(__file__).parents[2] / "README.md").read_text(encoding="utf-8")


def test_the_readmes_commands_run(knearest):
    for arguments in re.findall(r"^knearest ([^#\n]*)", README, re.MULTILINE):
        knearest(arguments)
    assert Path("predicted.xlsx").is_file()
    assert Path("report.html").is_file()


def test_each_command_prints_what_the_tutorial_shows(knearest):
    steps = re.findall(r"^\$ knearest (.*)\n((?:(?!\$ |```).*\n)*)", TUTORIAL, re.MULTILINE)
    assert len(steps) == TUTORIAL.count("$ knearest") > 0
    for arguments, shown in steps:
        printed = knearest(arguments).out
        assert doctest.OutputChecker().check_output(shown, printed, doctest.ELLIPSIS), printed
    assert "Decision regions" in Path("penguins.html").read_text(encoding="utf-8")
