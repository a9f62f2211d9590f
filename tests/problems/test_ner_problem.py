"""The named-entity problem's published figures, and its two commands."""

import io
from statistics import fmean

import numpy as np
import pytest

from pgm_suite import CRF
from pgm_suite.problems import Epoch, Worksheet, ner, open_weights
from pgm_suite.text.evaluation import evaluate


@pytest.fixture(scope="module")
def answers():
    return ner.solve().as_dict()


@pytest.fixture(scope="module")
def course(real_data):
    return ner.read_data(real_data / "course")


@pytest.fixture(scope="module")
def english(real_data):
    return open_weights(real_data / "course" / "english.binary.crf", ner.FEATURE_FUNCTIONS)


def f1(crf, dev):
    return Epoch(0, 0, evaluate(dev.tags, crf.predict(dev.sentences), "plain")).f1


def test_the_toy_model(answers):
    toy = answers["toy"]
    assert toy["best"] == ["-FEAT-", "-SIZE-", "-SIZE-"]
    assert toy["log_z"] == pytest.approx(5.881503, abs=1e-6)
    np.testing.assert_allclose(toy["forward"][:, 0], [0.622, 0.238, 0.259], atol=0.002)
    np.testing.assert_allclose(toy["backward"][:, 0], [0.435, 0.433, 0.5], atol=0.002)
    edges = [[0.0963, 0.4638, 0.0963, 0.3436], [0.0412, 0.1513, 0.2172, 0.5903]]
    np.testing.assert_allclose(toy["edge_marginals"].reshape(2, 4), edges, atol=1e-4)


def test_our_own_sample_shows_what_the_problem_teaches(answers):
    assert answers["f1"]["ner"] > answers["f1"]["binary"] + 10
    tied = answers["tied"]
    assert (tied["viterbi"][0], tied["viterbi"][7], tied["best"][7]) == ("-ORG-", "-PER-", "-ORG-")


def test_the_feature_functions():
    words, size = ["Beautiful", "2", "bedroom"], "-SIZE-"
    assert ner.unary(2, "-FEAT-", size, words) == {(size, "bedroom"): 1.0}
    assert set(ner.binary(2, "-FEAT-", size, words)) == {("-FEAT-", size), (size, "bedroom")}

    def names(t, words):
        features = ner.ner(t, "before", size, words)
        assert features.pop(("before", size)) == 1
        assert {(tag, value) for (tag, _), value in features.items()} == {(size, 1.0)}
        return {name for _, name in features}

    assert names(0, words) == {"Beautiful", "-CAPITALIZED-", "PREV:-BEGIN-", "NEXT:2"}
    assert names(2, words) == {"bedroom", "PREV:2", "NEXT:-END-"}
    assert names(1, ["A", "2", "B"]) == {
        *("2", "PREV:A", "NEXT:B", "-PRE-CAPITALIZED-", "-POST-CAPITALIZED-")
    }


@pytest.mark.parametrize(("name", "runs", "expected"), [("binary", 5, 56.6), ("ner", 1, 71.0)])
def test_the_recipes_scores(course, name, runs, expected):
    """Steps this long are chaotic: with the binary features, the last bit of the step size moves
    F1 by about 0.16 either way. So that figure is a mean over such last bits."""
    train, dev = course
    settings = {"c2": 0, "algorithm": "sgd", "feature_function": ner.FEATURE_FUNCTIONS[name]}
    models = [CRF(learning_rate=0.9 + run * 1e-15, **settings).fit(*train) for run in range(runs)]
    assert fmean(f1(crf, dev) for crf in models) == pytest.approx(expected, abs=0.3)


@pytest.mark.parametrize(("name", "expected"), [("binary", 62.5), ("ner", 73.7)])
def test_the_same_features_by_lbfgs(course, name, expected):
    """The figures are CRFsuite's kind of model, which has no weights for the first tag."""
    function = ner.FEATURE_FUNCTIONS[name]

    def attributes(words):
        tokens = [function(t, "previous", "tag", words) for t in range(len(words))]
        return [[name for tag, name in token if tag == "tag"] for token in tokens]

    train, dev = (part._replace(sentences=list(map(attributes, part[0]))) for part in course)
    crf = CRF(c2=0.01, all_possible_states=True).fit(*train)
    assert f1(crf, dev) == pytest.approx(expected, abs=0.3)


def test_the_courses_weights(english, course):
    assert f1(english, course[1]) == pytest.approx(63.97, abs=0.01)
    sheet = Worksheet("", "")
    ner.plain_chain(sheet, english, ["Mark", "had", "worked", "at", "Reuters"], "")
    chain = sheet.answers["chain"]
    assert chain["log_z"] == pytest.approx(43.676294, abs=1e-6)
    assert chain["paths"][0]["tags"] == ("-PER-", "-O-", "-O-", "-O-", "-ORG-")
    found = [path["probability"] for path in chain["paths"]]
    assert found == pytest.approx([0.6264, 0.1858, 0.1198, 0.0334, 0.0099], abs=1e-4)

    text = "Werner & Co entered court today . Werner maintained that they were not guilty ."
    ner.long_range(sheet, english, text.split(), "")
    tied = sheet.answers["tied"]
    assert tied["viterbi"][7] == "-PER-"
    best = ["-ORG-"] * 3 + ["-O-"] * 4 + ["-ORG-"] + ["-O-"] * 7
    assert tied["best"] == tied["gibbs_best"] == best
    assert tied["probability"] == pytest.approx(0.3112, abs=1e-4)
    assert tied["gibbs_probability"] == pytest.approx(0.3112, abs=0.015)


def test_the_assignments_own_sentence(course, real_data):
    sheet, crf = Worksheet(""), ner.fit("ner", *course, lambda epoch: None)
    ner.assignment_sentence(sheet, crf, course[0], real_data / "course", None)
    found = sheet.answers["assignment_sentence"]
    assert (found["recipe"], found["recipe, tied"]) == (["MISC", "PER"], ["PER", "PER"])
    assert found["our tagger, 14,041 sentences"][0] == "ORG"
    assert "we get MISC then PER, and PER twice" in " ".join(sheet.as_text().split())


@pytest.mark.parametrize("name", ner.FEATURE_FUNCTIONS)
def test_saved_weights_find_their_feature_function(name, tmp_path):
    ner.fit(name, *ner.read_data(None), lambda epoch: None, 1).save(tmp_path / "my.crf")
    opened = open_weights(tmp_path / "my.crf", ner.FEATURE_FUNCTIONS)
    assert opened.feature_function is ner.FEATURE_FUNCTIONS[name]


def test_train_and_then_the_shell(command, tmp_path, monkeypatch):
    path = tmp_path / "my.crf"
    trained = command("solve", "ner", "train", "--featureFunction", "ner", "--output-path", path)
    assert trained.returncode == 0
    for part in ("training log-likelihood", "true \\ predicted", "Dev F1"):
        assert trained.stdout.count(part) == 10

    def shell(lines, features="ner"):
        monkeypatch.setattr("sys.stdin", io.StringIO(lines))
        return command("solve", "ner", "shell", "--parameters", path, "--featureFunction", features)

    text = "Ashby & Co entered talks today . Ashby said the price was fair ."
    lines = {
        name: shell(f"\r\n{name} {text}").stdout.splitlines()
        for name in ("viterbi", "gibbs_best", "gibbs_dist", "lrgibbs_best", "lrgibbs_dist")
    }
    assert lines["viterbi"] == lines["gibbs_best"] == [lines["gibbs_dist"][0].split(" ", 1)[1]]
    assert lines["viterbi"][0].split()[7] == "-PER-"
    assert lines["lrgibbs_best"][0].split()[7] == "-ORG-"
    assert all(line.split()[1] == line.split()[8] for line in lines["lrgibbs_dist"])

    mistaken = shell("viterby Nora\nviterbi\nviterbi the\n")
    assert (mistaken.returncode, mistaken.stdout) == (2, "-O-\n")
    assert "no command 'viterby'" in mistaken.stderr
    assert "write a sentence" in mistaken.stderr
    assert "was trained with --featureFunction ner" in shell("", "binary").stderr


def test_training_takes_an_encoding(command, tmp_path):
    for part in ("train", "dev"):
        (tmp_path / f"eng.{part}.BO").write_text("Zoë\tPER\nleft\tO\n", "cp1252")
    arguments = ["solve", "ner", "train", "--data", tmp_path, "--epochs", 1]
    assert "--encoding" in command(*arguments).stderr
    assert "Dev F1: 100.00" in command(*arguments, "--encoding", "cp1252").stdout


def test_missing_data_is_an_error(command, tmp_path):
    for arguments in (["train", "--data", tmp_path], ["--data", tmp_path, "train"]):
        result = command("solve", "ner", *arguments)
        assert result.returncode == 2
        assert "eng.train.BO" in result.stderr
