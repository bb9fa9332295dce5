import doctest
from pathlib import Path


def test_the_page_s_example(client):
    page = Path(__file__).parents[2] / "docs" / "scaling-out.md"
    (examples,) = (block for block in page.read_text(encoding="utf-8").split("```") if ">>>" in block)
    assert doctest.DocTestRunner().run(doctest.DocTestParser().get_doctest(examples, {}, page.name, None, 0)) == (0, 5)
