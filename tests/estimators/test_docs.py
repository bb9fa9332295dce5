import doctest
from pathlib import Path

import pytest

import knearest as kn


@pytest.mark.parametrize("page", ["answers.md", "files.md", "scikit-learn.md", "search.md", "../README.md"])
def test_the_examples_print_what_the_page_shows(page, monkeypatch):
    monkeypatch.chdir(Path(__file__).parents[2])
    text = (Path(__file__).parents[2] / "docs" / page).read_text(encoding="utf-8").replace("```", "")
    failed, attempted = doctest.DocTestRunner().run(
        doctest.DocTestParser().get_doctest(text, {"kn": kn}, page, page, 0)
    )
    assert attempted
    assert not failed
