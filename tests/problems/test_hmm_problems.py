import json
import subprocess
import sys
from itertools import product
from pathlib import Path

import numpy as np
import pytest

from pgm_suite.errors import InputError
from pgm_suite.plots.figures import to_svg
from pgm_suite.problems import Corpus, emotions, robot, sleep, topics, typos

# Steps, then errors and the best paths' log-probability at order 1 and at order 2.
COURSE = {
    robot: {
        "robot_no_momentum": (40_000, 7524, -51345.8598, 7546, -51580.9820),
        "robot_with_momentum": (40_000, 5334, -46501.2542, 2603, -40064.1097),
    },
    typos: {
        "typos10": (20_064, 1048, -52381.4214, 598, -44127.1576),
        "typos20": (20_064, 2093, -56121.9898, 1161, -48431.3270),
    },
    topics: {"topics": (260_955, 28033, -1900999.3590, 27914, -1901051.6066)},
}


def test_sleep():
    answers = sleep.solve().answers
    assert answers["filtered"] == pytest.approx([0.864266, 0.501006, 0.104455], abs=1e-6)
    assert answers["smoothed"] == pytest.approx([0.727748, 0.275684, 0.104455], abs=1e-6)
    other = answers["prior_on_day_1"]
    assert other["filtered"] == pytest.approx([0.888889, 0.516931, 0.107509], abs=1e-6)
    assert other["smoothed"] == pytest.approx([0.770562, 0.288589, 0.107509], abs=1e-6)


def test_emotions_against_a_sum_over_every_path():
    heard = [emotions.CONTOURS.index(contour) for contour in emotions.HEARD]
    paths = np.array(list(product(range(6), repeat=len(heard))))
    emitted = emotions.EMISSION[paths, heard].prod(axis=1)
    joint = {}
    for name, stay in emotions.PERSISTENCE.items():
        moves = np.where(paths[:, 1:] == paths[:, :-1], stay, (1 - stay) / 5).prod(axis=1)
        joint[name] = emotions.PRIOR[name] * (moves * emitted).sum() / 6

    answers = emotions.solve().answers
    assert answers["probability_of_x"] == pytest.approx(joint["x"] / (joint["x"] + joint["y"]))
    assert (answers["transition_shape"], answers["emission_shape"]) == ((6, 6), (6, 5))
    assert answers["start"] == pytest.approx([1 / 6] * 6)


@pytest.mark.parametrize("problem", COURSE, ids=lambda module: module.__name__)
def test_the_course_files(problem, real_data):
    sheet = problem.solve(real_data / "course")
    assert "our own" not in sheet.as_text()
    for name, (steps, *expected) in COURSE[problem].items():
        found = sheet.answers[name]
        assert found["steps"] == steps
        for key, (errors, score) in {"order_1": expected[:2], "order_2": expected[2:]}.items():
            assert found[key]["log_probability"] == pytest.approx(score, abs=1e-3)
            assert found[key]["errors"] == pytest.approx(errors, rel=0.01)  # Ties can move it.
        assert found["best"]["errors"] < min(expected[0], expected[2])
    if problem is typos:
        assert sheet.answers["typos10"]["best"]["error_rate"] < 0.015
        assert sheet.answers["typos20"]["best"]["errors"] <= 425
        # The assignment's own noise accounts for the assignment's own figures.
        rates = list(sheet.answers["one_wrong_form"].values())
        assert rates == pytest.approx([0.078, 0.033], abs=0.005)
    if problem is topics:
        assert "pitcher" in sheet.answers["telling_words"]["baseball"]


def test_the_most_telling_words_belong_to_their_topics():
    telling = topics.solve().answers["telling_words"]
    assert not {"of", "the", "a", "and"} & {word for words in telling.values() for word in words}
    assert "pitcher" in telling["baseball"]


def test_the_robots_drawn_walk_is_typical():
    results = robot.track(robot.simulate(robot.MOMENTUM), 2)
    shown = robot.typical_stretch(results)
    assert [each.wrong[shown].sum() for each in (results.first, results.second)] == [2, 1]


def test_a_data_command_reads_any_encoding_and_keeps_its_input(command, tmp_path):
    source = tmp_path / "text.txt"
    source.write_text("café crème " * 9, "cp1252")
    arguments = ["solve", "typos", "simulate", source, "--rate", 0, "--test-length", 4]
    assert "--encoding" in command(*arguments).stderr
    arguments += ["--encoding", "cp1252"]
    assert command(*arguments).stdout.endswith("..\nc c\na a\nf f\ne e\n")
    assert "would replace this input" in command(*arguments, "-o", source).stderr


@pytest.mark.parametrize("problem", [sleep, emotions, *COURSE], ids=lambda module: module.__name__)
def test_default_runs_agree_with_pgmpy_and_draw(problem):
    sheet = problem.solve()
    assert len(sheet.agreements) >= 2
    assert "nan" not in sheet.as_text().split()
    figures = [block.detail() for block in sheet.blocks if block.kind == "figure"]
    assert len(figures) >= 2
    assert all("</svg>" in to_svg(figure) for figure in figures)
    for name in COURSE.get(problem, ()):
        assert "our own" in sheet.as_text()
        errors = [sheet.answers[name][key]["errors"] for key in ("best", "order_1", "baseline")]
        assert errors == sorted(errors)


def test_a_problem_runs_as_a_script_without_warnings():
    script = Path(__file__).parents[2] / "problems" / "sleep.py"
    done = subprocess.run([sys.executable, script, "--json"], capture_output=True, check=True)
    assert json.loads(done.stdout)["smoothed"][0] == pytest.approx(0.727748, abs=1e-6)
    assert done.stderr == b""


def test_a_missing_course_file_is_an_error(command, tmp_path):
    result = command("solve", "robot", "--data", tmp_path)
    assert result.returncode == 2
    assert "robot_no_momentum.data" in result.stderr


@pytest.mark.parametrize(("momentum", "straight"), [(0, 0.25), (0.85, 0.85 + 0.15 / 4)])
def test_the_simulated_robot_keeps_the_rules(momentum, straight):
    walks = robot.simulate(momentum).train
    steps = np.abs(np.diff(robot.coordinates(walks.states), axis=0)).sum(axis=1)
    assert steps[walks.positions[1:] > 0].max() == 1
    assert robot.straight_on(walks) == pytest.approx(straight, abs=0.02)
    colours = [robot.COLOUR_OF[square] for square in walks.states]
    assert np.mean(walks.outputs == colours) == pytest.approx(0.925, abs=0.005)


def test_the_simulated_typist_keeps_the_rules():
    corpus = typos.simulate("Sphinx of black quartz: judge my 9 vöws!\n" * 500, 0.2, 39)
    assert "".join(corpus.test.states) == "sphinx_of_black_quartz_judge_my_vows_sp"
    pairs = list(zip(corpus.train.states, corpus.train.outputs, strict=True))
    assert {typed for meant, typed in pairs if meant == "s"} == set("swedxza")
    assert {typed for meant, typed in pairs if meant == "_"} == {"_"}
    assert np.mean([a != b for a, b in pairs if a != "_"]) == pytest.approx(0.2, abs=0.015)


@pytest.mark.parametrize(
    "arguments", [["robot", "simulate", "--walks", 20], ["typos", "simulate", "--test-length", 500]]
)
def test_simulated_files_can_be_evaluated(command, tmp_path, arguments):
    assert command("solve", *arguments, "-o", tmp_path / "x.data").returncode == 0
    figures = json.loads(command("hmm", "evaluate", tmp_path / "x.data", "--json").stdout)
    assert 0 < figures["error_rate"] < 0.3


def test_the_builder_takes_a_folder_per_topic(command, tmp_path):
    texts = {"big cats/a": "Lions, TIGERS.", "big cats/old/b": "Pumas!", "tea/c": "Thé vert"}
    for name, text in (texts | {"tea/.hidden": "no", "tea/empty": "..."}).items():
        (tmp_path / "in" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "in" / name).write_text(text, "utf-8")
    assert (
        command("solve", "topics", "build", tmp_path / "in", "-o", tmp_path / "t").returncode == 0
    )
    corpus = Corpus.read(tmp_path / "t")
    words = {
        word: topic
        for part in (corpus.train, corpus.test)
        for topic, word in zip(part.states, part.outputs, strict=True)
    }
    cats = dict.fromkeys(["lions", "tigers", "pumas"], "big_cats")
    assert words == cats | {"thé": "tea", "vert": "tea"}
    with pytest.raises(InputError, match="two topics or more"):
        topics.build(tmp_path / "in" / "tea")
