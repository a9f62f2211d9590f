"""A student copies a script and changes its numbers."""

import ast
import re
import runpy
import sys
from importlib import import_module
from itertools import product
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import pgm_suite
from pgm_suite import plots, problems
from pgm_suite.problems import PROBLEMS, sleep, textbook

DOCS = Path(__file__).parents[2] / "docs"
SCRIPTS = {name: Path(import_module(module).__file__) for name, module in PROBLEMS.items()}


def days(red, dozing):
    return {"red eyes": [c == "y" for c in red], "dozing": [c == "y" for c in dozing]}


# A problem, its changed constants, and what it must then say.
CHANGES = [
    ("sleep", {"READINGS": days("ynn", "ynn")}, ["raises day 1", "likelier after a good night"]),
    ("sleep", {"READINGS": days("nyyn", "nnyn")}, ["no sign on day 4", "On day 4 there is no"]),
    ("sleep", {"READINGS": days("y", "n")}, ["Hindsight changes nothing"]),
    ("sleep", {"READINGS": days("ny" * 15, "nny" * 10)}, ["On day 30 there is no"]),
    ("sleep", {"ENOUGH_NEXT": (0.5, 0.5), "PRIOR": 1}, ["changes nothing", "probability 1."]),
    ("sleep", {"SIGNS": {"yawns": (0, 1)}, "READINGS": {"yawns": [0, 1]}}, ["0 on day 2"]),
    ("emotions", {"HEARD": ["flat", "angular"] * 6}, ["less likely under x", "falls from 0.4"]),
    (
        "emotions",
        {"PRIOR": {"x": 0.2, "y": 0.3, "z": 0.5}, "PERSISTENCE": dict.fromkeys("xyz", 0.5)},
        ["φxΘx + φyΘy + φzΘz", "stays at 0.2"],
    ),
    ("prisoners", {"COIN": 1}, ["A is right", "rises from 1/3 to 1/2"]),
    ("prisoners", {"COIN": 0.25}, ["A is wrong", "falls from 1/3 to 1/5"]),
    (
        "prisoners",
        {"PRIOR": {"A": 0.5, "B": 0.25, "C": 0.25}, "HEARD": {"Named": "C"}},
        ["is now 2/3", "stays at 1/2", "B's rises from 1/4 to 1/2"],
    ),
    ("alarm", {"BURGLARY": 0.02}, ["burglary (probability 0.02)", "explains the burglary away"]),
    ("alarm", {"ALARM": [0.99, 0.01, 0.01, 0.01]}, ["rises from 0.001", "explains nothing away"]),
    ("alarm", {"CALLS": {"JohnCalls": "no"}}, ["John does not call"]),
    ("alarm", {"ALARM": [1, 1, 0, 0], "JOHN": [1, 0]}, ["infinitely likelier", "stays at 1"]),
    ("power-station", {"HOT": 0.5}, ["p = 0.5", "6.7% of such alarms"]),
    ("power-station", {"ACCURACY": 0.4, "FAULT_IF_HOT": 0}, ["no likelier", "falls from 0.01"]),
    ("markov-blanket", {"EXAMPLE": {"Rain": [], "Wet": ["Rain"]}, "TARGET": "Wet"}, ["Wet and"]),
    ("markov-blanket", {"NETWORKS": 2, "VARIABLES": 12}, ["Over 24 variables"]),
    ("random-walk", {"START": "d", "STEPS_SHOWN": 5}, ["among b and d after every even", "step 6"]),
    (
        "random-walk",
        {"GRAPHS": {"pair": [(1, 2), (3, 4)], "loop": [(1, 1), (1, 2), (1, 2)]}, "START": 1},
        ["not connected", "among 1 after every even", "cycle of odd length"],
    ),
    ("textbook", {"PASSING": 5000}, ["$5,000", "worth $4,200", "price of $1,050"]),
    ("textbook", {"PRICE": 999.5}, ["$999.50", "should not buy", "price of $420"]),
    ("textbook", {"PRICE": 420}, ["may do either"]),
    ("textbook", {"PASSING": 10**9, "PRICE": 0}, ["price of $210,000,000"]),
    ("textbook", {"MASTERY": [0.1, 0.9]}, ["falls from 0.75 to 0.54", "not worth paying for"]),
    ("textbook", {"PASSING": 0}, ["should not buy"]),
    ("robot", {"MAP": ["rgbrg", "b#y#k"], "MOMENTUM": 0.5}, ["8 coloured", "give 62.5%"]),
    ("robot", {"MAP": ["rg"], "SENSOR_FAILURE": 0}, ["2 coloured", "0.0% of steps at order 1"]),
    ("typos", {"RATES": [0.05], "ORDERS": [2]}, ["5% of letters mistyped", "best: order 2"]),
    ("topics", {"WEIGHTS": [0.9], "TEST_SHARE": 0.5}, ["β = 0.9"]),
    (
        "ner",
        {"WORDS": ["2", "bedroom"], "OWN_SENTENCES": ("Nora left", "So Al met Al"), "EPOCHS": 2},
        ["The best tags are SIZE SIZE", "each Al by"],
    ),
]


@pytest.fixture
def adapted(tmp_path, monkeypatch, capsys):
    """Run a copy of a script with other constants, and give its status and output."""

    def run(name, constants, *arguments):
        tree, changed = ast.parse(SCRIPTS[name].read_text("utf-8")), set()
        for line in tree.body:
            for target in getattr(line, "targets", [getattr(line, "target", None)]):
                if getattr(target, "id", None) in constants:
                    line.value = ast.parse(repr(constants[target.id]), mode="eval").body
                    changed.add(target.id)
        assert changed == set(constants)
        (tmp_path / "mine.py").write_text(ast.unparse(tree), "utf-8")
        monkeypatch.setattr(sys, "argv", ["mine.py", *map(str, arguments)])
        with pytest.raises(SystemExit) as stopped:
            runpy.run_path(str(tmp_path / "mine.py"), run_name="__main__")
        return stopped.value.code, *capsys.readouterr()

    return run


@pytest.mark.filterwarnings("error", "ignore::pyparsing.PyparsingDeprecationWarning")
@pytest.mark.parametrize(("name", "constants", "phrases"), CHANGES)
def test_a_copy_with_other_numbers_tells_the_truth(adapted, tmp_path, name, constants, phrases):
    status, output, errors = adapted(name, constants, "--report", tmp_path / "mine.html")
    assert (status, errors) == (0, "")
    assert re.fullmatch(r"mine: .* Agrees with pgmpy .*\nWrote .*mine.html\n", output)
    page = (tmp_path / "mine.html").read_text("utf-8").replace("&#39;", "'")
    text = " ".join(re.sub("<[^>]*>", " ", page.partition("<main>")[2]).split())
    assert [phrase for phrase in phrases if phrase not in text] == []
    assert not re.search(r"\b(nan|inf|undefined)\b", text)


@pytest.mark.parametrize(
    ("name", "constants", "message"),
    [
        ("sleep", {"READINGS": days("ny", "n")}, "all of one length"),
        ("alarm", {"ALARM": [0.9, 0.1]}, "'Alarm' must have 4 × 2 numbers"),
        ("textbook", {"MASTERY": [90, 70]}, "'Mastery' has a probability outside 0 to 1"),
        ("prisoners", {"PRIOR": {"A": 0.5, "B": 0.5, "C": 0.5}}, "'Pardoned'"),
        ("random-walk", {"START": "z"}, "not a vertex"),
    ],
)
def test_a_slip_gets_one_message(adapted, name, constants, message):
    status, _, errors = adapted(name, constants)
    assert status == 2
    assert message in errors


@settings(max_examples=10)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=2, max_size=5))
def test_hindsight_is_described_as_a_sum_over_every_path_finds_it(signs):
    def enough(day, seen):
        weights = np.zeros(2)
        for nights in product([0, 1], repeat=len(seen)):
            weight = [0.65, 0.35][nights[0]]
            for t, (night, (red, dozing)) in enumerate(zip(nights, seen, strict=True)):
                weight *= [[0.8, 0.2], [0.3, 0.7]][nights[t - 1]][night] if t else 1
                weight *= [[0.8, 0.2], [0.3, 0.7]][night][red]
                weight *= [[0.9, 0.1], [0.7, 0.3]][night][dozing]
            weights[nights[day]] += weight
        return weights[0] / weights.sum()

    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(
            sleep, "READINGS", dict(zip(sleep.SIGNS, zip(*signs, strict=True), strict=True))
        )
        text = " ".join(sleep.solve().as_text().split())
    for day in range(len(signs) - 1):
        verb = "raises" if enough(day, signs) > enough(day, signs[: day + 1]) else "lowers"
        assert f"{verb} day {day + 1} by" in text


@settings(max_examples=10)
@given(st.integers(0, 10**4), st.integers(0, 10**5))
def test_the_textbook_at_any_price_and_worth(price, passing):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(textbook, "PRICE", price)
        patch.setattr(textbook, "PASSING", passing)
        answers = textbook.solve().answers
    assert answers["break_even_price"] == pytest.approx(0.21 * passing, abs=1e-6)
    assert answers["expected_utility"]["buy"] == pytest.approx(0.86 * passing - price)


def documented(*pages):
    """The names that these pages of the manual set as code."""
    text = "\n".join(page.read_text("utf-8") for page in pages)
    return set(re.findall(r"\w+", " ".join(re.findall(r"```.*?```|`[^`]+`", text, re.DOTALL))))


@pytest.mark.parametrize("name", SCRIPTS)
def test_a_script_uses_only_documented_names(name):
    manual = documented(*set(DOCS.glob("*.md")) - {DOCS / "architecture.md"})
    homes = {"pgm_suite", "pgm_suite.problems", "pgm_suite.errors", "pgm_suite.text.evaluation"}
    classes = [getattr(home, each) for home in (pgm_suite, problems) for each in home.__all__]
    members = {member for each in classes if isinstance(each, type) for member in vars(each)}
    for node in ast.walk(ast.parse(SCRIPTS[name].read_text("utf-8"))):
        if isinstance(node, ast.Import):
            assert not any(alias.name.startswith("pgm_suite") for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("pgm_suite"):
            assert node.module in homes
            assert {alias.name for alias in node.names} <= manual
        elif isinstance(node, ast.Attribute):
            assert not re.match("_[a-z]", node.attr)
            is_ours = node.attr in members or getattr(node.value, "id", "") == "plots"
            if is_ours and not node.attr.startswith("__"):
                assert node.attr in manual


def test_every_helper_is_documented():
    assert {*problems.__all__, *plots.__all__} <= documented(DOCS / "problems.md")
    assert all(getattr(plots, name) is not None for name in plots.__all__)


def test_the_courses_crf_commands_do_not_wait_for_pgmpy(python):
    loaded = python("-c", "import sys, pgm_suite.problems.ner; print(*sys.modules)").split()
    assert not {"pgmpy", "matplotlib"} & set(loaded)
