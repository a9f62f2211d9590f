import io
import json
import sys

import pytest

from oracles.tagging import as_conll, as_texts, invented_corpus
from pgm_suite import load, read_conll, read_spans
from pgm_suite.files import text

SENTENCES, TAGS = invented_corpus(40, seed=1)


@pytest.fixture
def folder(tmp_path, monkeypatch, command):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "train").write_text(as_conll(*invented_corpus(150), document_size=5))
    (tmp_path / "test").write_text(as_conll(SENTENCES, TAGS, document_size=5))
    trained = command("tag", "train", "train", "-o", "model", "--epochs", 3)
    assert "5 tags (BIO) from 150 sentences" in trained.stdout
    return tmp_path


def test_run_adds_a_column_to_a_streamed_file(folder, command, monkeypatch):
    monkeypatch.setattr(text, "_BLOCK", 200)
    assert command("tag", "run", "model", "test", "-o", "out").returncode == 0
    assert read_conll("out").tags == load("model").predict(read_conll("test")) == TAGS
    lines = zip(
        *((folder / name).read_text().splitlines() for name in ("test", "out")), strict=True
    )
    assert all(after.startswith(before) for before, after in lines)


def test_run_reads_words_from_standard_input(folder, command, monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"Timoville\nis\nfar")))
    assert command("tag", "run", "model").stdout == "Timoville\tB-LOC\nis\tO\nfar\tO\n"


def test_run_as_json_and_on_raw_text(folder, command):
    records = list(
        map(json.loads, command("tag", "run", "model", "test", "--json").stdout.splitlines())
    )
    assert [(each["words"], each["tags"]) for each in records] == list(
        zip(SENTENCES, TAGS, strict=True)
    )
    (folder / "raw").write_text("it rained\n\nwe saw Rusoson in Port Timoville\n")
    lines = command("tag", "run", "model", "raw", "--text").stdout.splitlines()
    assert [line.split()[:2] for line in lines] == [["3:7-14", "PER"], ["3:18-32", "LOC"]]
    last = json.loads(
        command("tag", "run", "model", "raw", "--text", "--json").stdout.splitlines()[-1]
    )
    assert (last["line"], last["entities"][1]["text"]) == (3, "Port Timoville")


def test_evaluate(folder, command):
    report = json.loads(command("tag", "evaluate", "model", "test", "--json").stdout)
    assert report["f1"] == report["entities"]["PER"]["recall"] == 1
    assert sum(map(sum, report["confusion"])) == sum(map(len, SENTENCES))
    assert "overall    100.00%" in command("tag", "evaluate", "model", "test").stdout


def test_the_model_remembers_its_columns_and_fills_in_conllu(folder, command):
    row = "{}\t{}\t_\tX\t{}\t_\t_\t_\t_\t_\n".format
    (folder / "a.conllu").write_text(
        "# text = we ran\n" + row(1, "we", "PRP") + row(2, "ran", "VBD")
    )
    (folder / "b.conllu").write_text("# text = we ran\n" + row(1, "we", "_") + row(2, "ran", "_"))
    command("tag", "train", "a.conllu", "-o", "pos", "--tag", "xpos", "--model", "hmm")
    assert command("tag", "run", "pos", "b.conllu").stdout == (folder / "a.conllu").read_text()
    assert (
        json.loads(command("tag", "evaluate", "pos", "a.conllu", "--json").stdout)["accuracy"] == 1
    )


def test_every_command_takes_an_encoding(folder, command):
    (folder / "polish").write_bytes("Łódź B-LOC\nleży O\n".encode("cp1250"))
    named = "--encoding", "cp1250"
    assert "--encoding" in command("tag", "train", "polish", "-o", "pl").stderr
    command("tag", "train", "polish", "-o", "pl", *named)
    assert command("tag", "run", "pl", "polish", *named).stdout == "Łódź B-LOC B-LOC\nleży O O\n"
    assert "Łódź" in command("tag", "run", "pl", "polish", "--text", *named).stdout
    assert "overall    100.00%" in command("tag", "evaluate", "pl", "polish", *named).stdout


@pytest.mark.parametrize(
    "content",
    ["word tag\nTimoville O\n", "# global.columns = ID FORM\n1-2\tx\n1\tTimoville\n"],
)
def test_a_header_names_the_added_column(folder, command, content):
    (folder / "named").write_text(content)
    command("tag", "run", "model", "named", "-o", "out")
    assert read_conll("out", tag="predicted").tags == [["B-LOC"]]


def test_a_feature_column_of_numerals_holds_numbers(folder, command):
    def lines(values):
        return "".join(f"w {value:.3f} {'hi' if value > 7 else 'lo'}\n\n" for value in values)

    (folder / "sizes").write_text(lines(n / 30 for n in range(400)))
    (folder / "others").write_text(lines([0.011, 6.011, 8.011, 99.011]))
    command("tag", "train", "sizes", "-o", "sized", "--feature", 1)
    assert "accuracy 100.00%" in command("tag", "evaluate", "sized", "others").stdout
    (folder / "others").write_text("w 1\n\nw tall\n")
    assert (
        "others, line 3: 'tall' is not a number" in command("tag", "run", "sized", "others").stderr
    )


def test_templates_come_from_a_file(folder, command):
    (folder / "templates").write_text("# Endings\nsuffix3\n\nlower[-1]  # The word before\n")
    command("tag", "train", "train", "-o", "model", "--templates", "templates", "--epochs", 1)
    assert load("model").templates_ == ["suffix3", "lower[-1]"]


@pytest.mark.parametrize(
    ("content", "arguments", "message"),
    [
        ("a O\nb O\nc\n", "train bad -o kept", "bad, line 3: 'c' has 1 column"),
        ("a,O\nb,O\n", "train bad -o kept", "separated by spaces or tabs"),
        ("a B-X\nb I-X\nc 0\n", "train bad -o kept", "bad, line 3: the tag '0'"),
        ("", "run model bad -o kept", "bad, line 1: it is empty"),
        ("Bo visited Port Ash.\n", "run model bad -o kept", "add --text"),
        ("Bo left.\nSo did Al.\n", "run model bad -o kept", "add --text"),
        ("a NN\n", "evaluate model bad -o kept", "right column"),
        ("a O\n", "run bad test -o kept", "not a pgm_suite model"),
        ('{"words": ["a"]}\n', "train bad -o kept", "JSON"),
        ("a O\n", "train bad -o model.crfsuite", "end the name in .pgm"),
        ("a O\n", "run model bad -o tags.csv", "not a .csv file"),
        ("a N O\n", "train bad -o kept --model hmm --feature 1", "--feature is for"),
        ("a O\n", "run model bad --text --word 0", "raw text has none"),
        ("a O\n", "train kept -o kept", "would replace"),
        ("a O\n", "train bad -o nowhere/model", "folder"),
    ],
)
def test_bad_input_exits_with_one_message(folder, command, content, arguments, message):
    (folder / "bad").write_text(content)
    (folder / "kept").write_text("a O\n")
    result = command("tag", *arguments.split())
    assert (result.returncode, result.stderr.count("\n")) == (2, 1)
    assert message in result.stderr
    assert (folder / "kept").read_text() == "a O\n"


@pytest.mark.parametrize("tool", ["doccano", "label-studio", "prodigy"])
def test_spans_go_out_and_come_back_in(folder, command, tool):
    texts = [f"😀 {text}" for text, _ in as_texts(SENTENCES, TAGS)] + [
        "it rained\nTimoville is far"
    ]
    records = (json.dumps({"id": n, "text": text, "label": []}) for n, text in enumerate(texts))
    (folder / "raw.jsonl").write_text("\n".join(records))
    out = "out.json" if tool == "label-studio" else "out.jsonl"
    assert command("tag", "run", "model", "raw.jsonl", "--spans", tool, "-o", out).returncode == 0
    found = [[(e.start, e.end, e.label) for e in own] for own in load("model").entities(texts)]
    unit = "utf-16" if tool == "doccano" else "characters"
    assert read_spans(out, offsets=unit) == [
        (text, {"entities": spans}) for text, spans in zip(texts, found, strict=True)
    ]
    assert '"id": 40' in (folder / out).read_text()
    trained = command("tag", "train", out, "-o", "again", "--init", "model", "--dev", "test")
    assert "from 41 texts and" in trained.stdout
    assert "F1 of 100.00% on test" in trained.stdout
    assert json.loads(command("tag", "evaluate", "again", out, "--json").stdout)["f1"] == 1


def test_lexicons_and_vectors_from_files(folder, command, monkeypatch):
    (folder / "towns.txt").write_text("Timoville\n")
    (folder / "glove").write_text("it 1 0\nfar 0 1\n")
    command("tag", "train", "train", "-o", "rich", "--lexicon", "towns.txt", "--vectors", "glove")
    (reason,) = json.loads(command("tag", "explain", "rich", "Timoville", "--json").stdout)
    assert "vectors" in dict(reason["features"])
    assert load("rich").lexicons == {"towns": ["Timoville"]}

    (folder / "lengths.py").write_text("def of(X): return [[[len(w)] for w in s] for s in X]")
    monkeypatch.syspath_prepend(folder)
    command("tag", "train", "train", "-o", "rich", "--vectors", "lengths:of")
    assert "--vectors module:name" in command("tag", "evaluate", "rich", "test").stderr
    assert "100.00%" in command("tag", "evaluate", "rich", "test", "--vectors", "lengths:of").stdout
    assert "--vectors names" in command("tag", "run", "model", "--vectors", "lengths:of").stderr


def test_unknown_and_pinned_tags(folder, command):
    (folder / "some").write_text("it ?\nrained I-LOC\n\nit ?\nrained ?\n\nis O\n")
    tags = command("tag", "run", "model", "some", "--pinned", 1).stdout.split()[2::3]
    assert (tags[0][2:], tags[1:]) == ("LOC", ["I-LOC", "O", "O", "O"])
    assert "3 tags" in command("tag", "train", "some", "-o", "m", "--unknown", "?").stdout


def test_rank_lists_the_least_certain_first(folder, command):
    (folder / "raw").write_text("it rained\nXy Zzz Qq\nTimoville is far\n")
    (folder / "words").write_text("it\nrained\n\nXy\nZzz\nQq\n")
    line, unsure, *words = command(
        "tag", "rank", "model", "raw", "--text", "--top", 1
    ).stdout.split()
    assert (line, words) == ("2", ["Xy", "Zzz", "Qq"])
    assert command("tag", "rank", "model", "words").stdout.startswith(f"4 {unsure} Xy Zzz Qq\n1 ")
    tasks = json.loads(command("tag", "rank", "model", "raw", "--spans", "label-studio").stdout)
    assert tasks[0]["data"] == {"text": "Xy Zzz Qq"}
