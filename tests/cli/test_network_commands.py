import io
import json
import math

import pandas as pd
import pytest

from pgm_suite import load

BIF = """
variable Rain { type discrete [2] { yes, no }; }
variable Wet { type discrete [3] { >=5, NA, 007 }; }
variable Slip { type discrete [2] { TRUE, FALSE }; }
probability (Rain) { table 0.2, 0.8; }
probability (Wet | Rain) { (yes) 0.6, 0.4, 0; (no) 0.1, 0.3, 0.6; }
probability (Slip | Wet) { (>=5) 0.5, 0.5; default 0.1, 0.9; }
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    (tmp_path / "lawn.bif").write_text(BIF)
    monkeypatch.chdir(tmp_path)
    return tmp_path


@pytest.fixture
def ask(command):
    def ask(options):
        result = command("net", "query", "lawn.bif", "--json", *options.split())
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return ask


def test_marginals_as_text(command):
    lines = command("net", "query", "lawn.bif", "rain", "-e", "Wet=>=5").stdout.splitlines()
    assert [line.split() for line in lines[1:]] == [["Rain", "yes", "0.6"], ["Rain", "no", "0.4"]]


def test_each_kind_of_answer(ask):
    assert list(ask("-e Wet=NA")["marginals"]) == ["Rain", "Slip"]
    assert ask("Rain --do Wet=007")["marginals"]["Rain"]["yes"] == pytest.approx(0.2)
    assert ask("Rain --soft Rain=4,1")["marginals"]["Rain"]["yes"] == pytest.approx(0.5)
    assert ask("--joint Wet Rain")["joint"][1] == {
        "states": [">=5", "no"],
        "probability": pytest.approx(0.08),
    }
    assert ask("--most-probable -e Slip=true") == {
        "most_probable": {"Rain": "yes", "Wet": ">=5"},
        "log_posterior": pytest.approx(math.log(0.06 / 0.18)),
    }
    assert ask("--log-probability -e Rain=yes -e Wet=007") == {"log_probability": "-inf"}
    estimate = ask("Rain -e Wet=NA --gibbs 20000 --seed 0")
    assert estimate["converged"]
    assert estimate["marginals"]["Rain"]["yes"] == pytest.approx(0.25, abs=0.016)


def test_a_saved_model_an_output_and_a_plot(command, folder):
    load("lawn.bif").save("lawn.pgm")
    result = command("net", "query", "lawn.pgm", "--gibbs", 400, "-o", "answer.txt")
    assert (result.returncode, result.stdout) == (0, "")
    assert "R-hat" in (folder / "answer.txt").read_text()
    command("net", "query", "lawn.pgm", "--plot", "lawn.png")
    assert (folder / "lawn.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    "content",
    [
        "id,Wet,Slip\n1,>=5,NA\n2,NA,\n3,007,TRUE\n",
        "\ufeffCases;;\r\n\r\nid;wet;SLIP\r\n1;>=5;\r\n2;NA;\r\n3;007;True",
    ],
)
def test_a_file_of_cases(ask, folder, content):
    (folder / "cases.csv").write_text(content, encoding="utf-8")
    with pytest.warns(UserWarning, match="'id'"):
        rows = ask("Rain --cases cases.csv")
    assert [row["P(Rain=yes)"] for row in rows] == pytest.approx([0.6, 0.25, 0])


def test_cases_keep_their_columns(command, folder):
    (folder / "cases.csv").write_text("Wet\n>=5\n007\n")
    query = ["net", "query", "lawn.bif", "--cases", "cases.csv"]
    assert (
        command(*query, "Rain", "--most-probable").stdout == "Wet,predicted_Rain\n>=5,yes\n007,no\n"
    )
    scores = pd.read_csv(io.StringIO(command(*query, "--log-probability").stdout))
    assert scores["log_probability"].tolist() == pytest.approx([math.log(0.2), math.log(0.48)])


def test_samples_are_seeded_and_can_be_read_back(command, ask, folder):
    sample = ["net", "sample", "lawn.bif", "-n", 2000, "--seed", 1, "-e", "Wet=NA"]
    command(*sample, "-o", "rows.csv")
    assert command(*sample).stdout == (folder / "rows.csv").read_text()
    rows = pd.read_csv("rows.csv", dtype=str, keep_default_na=False)
    assert rows.to_dict("records") == json.loads(command(*sample, "--json").stdout)
    assert set(rows["Wet"]) == {"NA"}
    assert (rows["Rain"] == "yes").mean() == pytest.approx(0.25, abs=0.05)
    assert len(ask("--cases rows.csv --log-probability")) == 2000


@pytest.mark.parametrize("name", ["query", "sample"])
def test_an_output_never_replaces_the_network(command, folder, name):
    assert command("net", name, "lawn.bif", "-o", "lawn.bif").returncode == 2
    assert (folder / "lawn.bif").read_text() == BIF


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("none.bif", "none.bif: No such file"),
        ("typo.csv", "typo.csv: it is not a saved model, or a network"),
        ("lawn.bif Snow", "unknown variable 'Snow'"),
        ("lawn.bif -e Rain", "write VARIABLE=STATE"),
        ("lawn.bif -e Rain=maybe", "unknown state 'maybe' of 'Rain'"),
        ("lawn.bif -e Rain=yes -e rain=no", "two different states"),
        ("lawn.bif -e Rain=yes -e Wet=007", "impossible"),
        ("lawn.bif --soft Wet=1,2", "each of its 3 states"),
        ("lawn.bif Rain --log-probability", "is of the evidence"),
        ("lawn.bif --joint --gibbs 5", "cannot be used together"),
        ("lawn.bif --cases typo.csv", "typo.csv, line 3: in column 'Rain', row 2, unknown state"),
        ("lawn.bif --cases never.csv", "never.csv, line 3: in row 2, the evidence is impossible"),
        ("lawn.bif --cases slip.csv", "column 'Slipp' is no variable, but looks like 'Slip'"),
        ("lawn.bif --cases other.csv", "other.csv: unknown variable 'Snow' in the header"),
    ],
)
def test_bad_input_gives_one_message_and_overwrites_nothing(command, folder, options, message):
    (folder / "typo.csv").write_text("Rain\nyes\nyse\n")
    (folder / "never.csv").write_text("Rain,Wet\nno,007\nyes,007\n")
    (folder / "slip.csv").write_text("Rain,Slipp\nyes,TRUE\n")
    (folder / "other.csv").write_text("Snow\nyes\n")
    (folder / "out.csv").write_text("kept")
    result = command("net", "query", *options.split(), "-o", "out.csv")
    assert result.returncode == 2
    assert message in result.stderr
    assert (folder / "out.csv").read_text() == "kept"


def test_a_target_that_every_case_gives_is_refused(command, folder):
    (folder / "cases.csv").write_text("Rain,Wet\nno,007\nyes,NA\n")
    for options in ([], ["--most-probable"]):
        result = command("net", "query", "lawn.bif", "Rain", "--cases", "cases.csv", *options)
        assert result.returncode == 2
        assert "'Rain' is observed in every row" in result.stderr


def test_an_answer_is_written_in_the_format_that_its_name_says(command):
    query = ["net", "query", "lawn.bif", "Rain", "-o"]
    for name, read in [("answer.csv", pd.read_csv), ("answer.parquet", pd.read_parquet)]:
        command(*query, name)
        assert read(name).set_index("state")["probability"].to_dict() == {"yes": 0.2, "no": 0.8}
    assert command(*query, "answer.xdsl").returncode == 2


def test_files_in_a_code_page(command, ask, folder):
    (folder / "cases.csv").write_text("Wet\nnaß\n", "cp1252")
    for encoding, option in [("cp1252", "--encoding"), ("utf-8", "--cases-encoding")]:
        (folder / "lawn.bif").write_text(BIF.replace(">=5", "naß"), encoding)
        assert command("net", "query", "lawn.bif", "--cases", "cases.csv").returncode == 2
        [row] = ask(f"Rain --cases cases.csv {option} cp1252")
        assert row["P(Rain=yes)"] == pytest.approx(0.6)


def test_small_risks_keep_their_digits(command, folder):
    (folder / "lawn.bif").write_text(BIF.replace("0.2, 0.8", "6e-10, 0.9999999994"))
    assert "6e-10" in command("net", "query", "lawn.bif", "Rain").stdout


def test_the_most_probable_state_of_named_variables_sums_the_others_out(ask):
    assert ask("--most-probable --soft Wet=1,1.6,1")["most_probable"]["Wet"] == "007"
    assert ask("Wet --most-probable --soft Wet=1,1.6,1") == {
        "most_probable": {"Wet": "NA"},
        "log_posterior": pytest.approx(math.log(0.512 / 1.192)),
    }


def test_impossible_cases_can_be_left_empty(command, folder):
    (folder / "cases.csv").write_text("Rain,Wet\nyes,007\nno,007\n")
    query = ["net", "query", "lawn.bif", "Slip", "--cases", "cases.csv"]
    assert "--impossible nan" in command(*query).stderr
    query += ["--impossible", "nan"]
    assert command(*query).stdout.splitlines()[1] == "yes,007,,"
    assert command(*query, "--most-probable").stdout.split()[1:] == ["yes,007,", "no,007,FALSE"]
    for options in ([], ["--most-probable"]):
        assert set(json.loads(command(*query, "--json", *options).stdout)[0].values()) == {None}


def test_information_and_sensitivity(command, folder):
    net = load("lawn.bif")
    bits = json.loads(command("net", "information", "lawn.bif", "Rain", "--json").stdout)
    assert bits["information"] == net.information("Rain").to_dict()
    ask = ["net", "sensitivity", "lawn.bif", "Rain", "yes", "-o", "out.csv"]
    assert command(*ask, "-e", "Slip=TRUE", "--top", "3", "--plot", "bars.svg").returncode == 0
    table = net.sensitivity("Rain", "yes", {"Slip": "TRUE"})[:3]
    assert pd.read_csv("out.csv").at_high.tolist() == pytest.approx(table.at_high.tolist())
    assert (folder / "bars.svg").stat().st_size
    assert command(*ask, "-e", "Wet=007").returncode == 0
    assert pd.read_csv("out.csv").empty
