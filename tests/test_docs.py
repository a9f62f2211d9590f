"""The examples in the README and the manual run, and print what they show."""

import doctest
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
BLOCK = re.compile(r"^```(pycon|console)\n(.*?)^```", re.MULTILINE | re.DOTALL)
COMMAND = re.compile(
    r"^\$ (.*<<\s*'?(\w+)'?.*\n(?s:.*?)^\2\n|(?:.*\\\n)*.*\n)((?:(?!\$ ).*\n)*)", re.MULTILINE
)
FLAGS = doctest.ELLIPSIS | doctest.NORMALIZE_WHITESPACE


def run_commands(block):
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    for command, _, shown in COMMAND.findall(block):
        done = subprocess.run(
            ["bash", "-e", "-c", command],
            env=os.environ | {"PATH": path},
            capture_output=True,
            encoding="utf-8",
        )
        assert done.returncode == 0, f"{command}{done.stderr}"
        matches = doctest.OutputChecker().check_output(shown, done.stdout, FLAGS)
        assert matches or not shown.strip(), f"{command}{done.stdout}"


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    text, names = page.read_text("utf-8"), {"__name__": "__main__"}
    for found in BLOCK.finditer(text):
        language, block = found.groups()
        if language == "console":
            run_commands(block)
            continue
        line = text.count("\n", 0, found.start()) + 1
        test = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), line)
        result = doctest.DocTestRunner(optionflags=FLAGS, verbose=False).run(
            test, clear_globs=False
        )
        assert result.attempted > 0
        assert result.failed == 0
        names = test.globs


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#\s]+\.\w+)[^)\s]*\)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
