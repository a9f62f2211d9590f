"""The guide's examples. They run here, on the shared session, and not with the other pages'."""

import doctest
from pathlib import Path

PAGE = Path(__file__).parents[2] / "docs" / "spark.md"


def test_the_guide(spark, tmp_path):
    text = PAGE.read_text("utf-8").replace("```", "").replace('"models/', f'"{tmp_path}/')
    test = doctest.DocTestParser().get_doctest(text, {}, PAGE.name, str(PAGE), 0)
    flags = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE
    result = doctest.DocTestRunner(optionflags=flags, verbose=False).run(test)
    assert result.attempted > 0
    assert result.failed == 0
